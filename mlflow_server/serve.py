"""Start a team's MLflow server, with PostgreSQL, artifact serving and a login. It runs no code for its clients.

The first start needs MLFLOW_AUTH_ADMIN_PASSWORD, which becomes the password of the user "admin".
This file needs no nodecwr. Install with: pip install "mlflow[auth]" psycopg2-binary
"""

import argparse
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from configparser import ConfigParser
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

PASSWORD_VARIABLE = "MLFLOW_AUTH_ADMIN_PASSWORD"
MIN_PASSWORD_LENGTH = 12
SECRET_KEY_FILE = "secret_key"

# These settings keep MLflow from contacting the outside. The user's own win.
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}

# MLflow's assistant runs commands for any client that seems local, as all do behind a plain proxy. It has no switch,
# but it lies in the FastAPI app around MLflow's Flask app. Naming either of these servers runs the Flask app alone.
# The timeout lets a worker import MLflow on a busy machine. Both numbers were set by judgement.
FLASK_ONLY = "--waitress-opts=--threads=8" if sys.platform == "win32" else "--gunicorn-opts=--threads=8 --timeout=300"

# These switches turn off the rest of what runs code or calls a language model for a client. They override the user's.
NO_CODE_FOR_CLIENTS = {
    "MLFLOW_ALLOW_MODEL_CODE_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_SERVER_ENABLE_CUSTOM_SCORERS": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_SERVER_ENABLE_MCP": "false",
}


def main() -> None:
    """Run the database and MLflow until Ctrl-C or SIGTERM, and then stop both."""
    options = parse_options()
    folder = options.folder.resolve()
    check_packages()
    check_password(folder)
    folder.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with ExitStack() as cleanup:
        database_url = options.database or cleanup.enter_context(private_postgres(folder / "postgres"))
        database_url = checked_database_url(database_url)
        if options.upgrade:
            upgrade_database(database_url)
        exit_code = run_server(database_url, folder, options)
    if exit_code:
        print("If MLflow asks for `mlflow db upgrade`, back the database up and pass --upgrade.", file=sys.stderr)
    sys.exit(exit_code)


def parse_options() -> argparse.Namespace:
    """Return the options of the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, default=Path("mlflow_data"), help="for artifacts and the database")
    parser.add_argument("--database", help="a postgresql:// URL, with its password in PGPASSWORD; by default its own")
    parser.add_argument(
        "--name",
        type=parse_host_names,
        default=os.environ.get("MLFLOW_NAME", ""),
        help="the name or address by which other machines reach this one, or several with commas between them",
    )
    parser.add_argument("--host", help="the address to listen on: by default all with --name, and else loopback")
    parser.add_argument("--port", type=int, default=5000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--upgrade", action="store_true", help="first migrate the database of an older MLflow")
    options = parser.parse_args()
    if not options.host:
        options.host = "0.0.0.0" if options.name else "127.0.0.1"
    return options


def parse_host_names(text: str) -> list[str]:
    """Return the names in the value of --name, in lower case, as browsers send them."""
    host_names = text.lower().replace(",", " ").split()
    for name in host_names:
        if not re.fullmatch(r"[a-z0-9_.-]+(:[0-9]+)?", name):
            raise argparse.ArgumentTypeError(f"give a name such as mlflow.example.org, not {name}")
    return host_names


def check_packages() -> None:
    """Exit unless the packages that the server needs are installed."""
    if not all(find_spec(module) for module in ["mlflow", "flask_wtf", "psycopg2"]):
        refuse('Packages are missing. Run: pip install "mlflow[auth]" psycopg2-binary')


def check_password(folder: Path) -> None:
    """Exit if the admin's password is too short, or is missing at the first start."""
    password = os.environ.get(PASSWORD_VARIABLE)
    has_started_before = (folder / SECRET_KEY_FILE).exists()
    if password is None and has_started_before:
        return
    if password is None or len(password) < MIN_PASSWORD_LENGTH:
        length = f"at least {MIN_PASSWORD_LENGTH} characters"
        refuse(f"Set {PASSWORD_VARIABLE} to a password of {length}. There is no default.")


def checked_database_url(url: str) -> str:
    """Return the URL as SQLAlchemy needs it, once it has been seen to work. MLflow retries a wrong one for minutes."""
    import psycopg2

    scheme, _, location = url.partition("://")
    dialect, _, _driver = scheme.partition("+")
    if dialect not in ("postgresql", "postgres"):
        refuse("--database should be a URL such as postgresql://USER@HOST/DATABASE.")
    try:
        psycopg2.connect(f"postgresql://{location}", connect_timeout=5).close()
    except psycopg2.Error as error:
        refuse(f"Cannot use the database: {error}")
    return f"postgresql+psycopg2://{location}"


def upgrade_database(database_url: str) -> None:
    """Run the command `mlflow db upgrade` in this process, so that no other user sees the URL among its arguments."""
    os.environ.update(QUIET | dict(os.environ))
    from mlflow.db import commands

    commands.main(["upgrade", database_url], standalone_mode=False)


def run_server(database_url: str, folder: Path, options: argparse.Namespace) -> int:
    """Run `mlflow server` until it ends or this process is interrupted, and return its exit code."""
    command = [sys.executable, "-m", "mlflow", "server", FLASK_ONLY, "--app-name", "basic-auth"]
    command += ["--serve-artifacts", "--artifacts-destination", (folder / "artifacts").as_uri()]
    command += ["--host", options.host, "--port", str(options.port), "--workers", str(options.workers)]

    environment = QUIET | dict(os.environ) | NO_CODE_FOR_CLIENTS | host_settings(options.name, options.port)
    environment["MLFLOW_BACKEND_STORE_URI"] = database_url  # every user of the machine could read an argument
    environment.setdefault("MLFLOW_FLASK_SERVER_SECRET_KEY", secret_key(folder))

    with TemporaryDirectory() as private_folder:
        login_settings = Path(private_folder, "login.ini")
        write_login_settings(login_settings, database_url)
        environment["MLFLOW_AUTH_CONFIG_PATH"] = str(login_settings)
        with subprocess.Popen(command, env=environment) as server:
            try:
                return server.wait()
            except KeyboardInterrupt:
                server.terminate()
                server.wait()
                return 0


def host_settings(host_names: list[str], port: int) -> dict[str, str]:
    """Return the settings that let MLflow be used under `host_names`, directly or through a proxy.

    MLflow checks the Host of each request, and the Origin of each POST, which is how its UI lists runs.
    """
    if not host_names:
        return {}
    hosts = host_names + [f"{name}:{port}" for name in host_names if ":" not in name]
    origins = [f"{scheme}://{host}" for host in hosts for scheme in ("http", "https")]
    this_machine = ["localhost", "localhost:*", "127.0.0.1", "127.0.0.1:*"]  # a list of hosts replaces MLflow's own
    return {
        **extended_setting("MLFLOW_SERVER_ALLOWED_HOSTS", hosts + this_machine),
        **extended_setting("MLFLOW_SERVER_CORS_ALLOWED_ORIGINS", origins),
    }


def extended_setting(variable: str, values: list[str]) -> dict[str, str]:
    """Return an environment variable that lists the user's own values, and then `values`."""
    users_values = os.environ.get(variable)
    if users_values:
        values = [users_values, *values]
    return {variable: ",".join(values)}


def write_login_settings(file: Path, database_url: str) -> None:
    """Write the settings of MLflow's login, which keeps its users in the same database as the runs."""
    settings = ConfigParser()
    settings["mlflow"] = {
        "database_uri": database_url.replace("%", "%%"),
        "admin_username": "admin",
        "default_permission": "EDIT",  # a graph's experiment takes runs from the whole team
        "auth_cache_ttl_seconds": "60",  # or each request would hash the password again
    }
    with file.open("w") as stream:
        settings.write(stream)


def secret_key(folder: Path) -> str:
    """Return the key that signs the server's cookies. The first start makes it."""
    file = folder / SECRET_KEY_FILE
    file.touch(mode=0o600)
    if not file.read_text():
        file.write_text(secrets.token_hex(32))
    return file.read_text()


@contextmanager
def private_postgres(data_folder: Path) -> Iterator[str]:
    """Run PostgreSQL on `data_folder` and yield its URL. It is reached only through a socket in a private folder."""
    if sys.platform == "win32":
        refuse("On Windows, start PostgreSQL yourself and pass --database.")
    programs = postgres_programs()
    if programs is None:
        refuse("PostgreSQL is not installed. Install it (apt install postgresql), or pass --database.")
    owner = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    log_file = data_folder / "server.log"

    def run(program: str, *arguments: str | Path) -> None:
        command = [programs / program, "--pgdata", data_folder, *arguments]
        process = subprocess.run(command, user=owner, group=owner, cwd="/", capture_output=True, text=True)
        if process.returncode:
            end_of_log = log_file.read_text()[-500:] if log_file.exists() else ""
            refuse(f"{program} failed: {process.stderr}{end_of_log}")

    data_folder.mkdir(mode=0o700, exist_ok=True)
    with TemporaryDirectory(dir="/tmp") as socket_folder:  # a socket's path must be short
        if owner:
            shutil.chown(data_folder, owner, owner)
            shutil.chown(socket_folder, owner, owner)
        if not (data_folder / "PG_VERSION").exists():
            run("initdb", "--username=mlflow", "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8")
        run("pg_ctl", "start", "--log", log_file, "--options", f"-c listen_addresses= -k {socket_folder}")
        try:
            yield f"postgresql://mlflow@/postgres?host={socket_folder}"
        finally:
            run("pg_ctl", "stop", "--mode=fast")


def postgres_programs() -> Path | None:
    """Return the folder that holds pg_ctl, or None if PostgreSQL is not installed. Debian keeps it off the PATH."""
    pg_ctl = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    return Path(pg_ctl).parent if pg_ctl else None


def refuse(message: str) -> NoReturn:
    """Print the message and exit, with the code for bad input."""
    print(message.strip(), file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main()
