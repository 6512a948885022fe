from nodecwr.cli import main

main()
