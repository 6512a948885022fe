"""A held graph takes new rows without being read or encoded again.

`index` finds rows by id and by key, and `new_rows` reads a request. `excerpt` cuts out the few rows that the request
changes, on which the usual encoders run, and `graph` puts these steps together. `storage` keeps a graph in a file.
"""
