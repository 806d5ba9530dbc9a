"""The admin commands. What each operation does is tested with the manager; here, that commands reach it rightly."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from adbc_driver_flightsql import dbapi
from werkzeug import Request, Response

from harness import ADMIN_PASSWORD, free_port, qod_command, wait_until
from harness.dist import run
from harness.manual import PATH, examples
from manager.rest import web_server

BOB = {"user": "bob", "password": "it's Bob's & été"}


@pytest.fixture(scope="module")
def cli(qod):
    """Runs a command on the tenant that the manual's example makes."""
    [example] = examples("docs/cli.md", "Admin commands")
    env = {"QOD_URL": qod.url, "QOD_USER": "admin", "QOD_PASSWORD": ADMIN_PASSWORD, "BOBS_PASSWORD": BOB["password"]}
    run("sh", "-ec", example.replace("globex", "terminal"), env={**env, "PATH": PATH})
    return lambda *words, env=None, **options: qod.cli(*words, env={"QOD_TENANT": "terminal", **(env or {})}, **options)


@pytest.fixture(scope="module")
def ask(cli):
    return lambda *words, **options: json.loads(cli(*words, "--json", **options).stdout)


def test_grants_and_policies_take_effect_and_can_be_removed(qod, cli, ask):
    qod.sql("terminal", "bi", "CREATE TABLE t AS FROM (VALUES (1, 'a'), (2, 'b')) v(n, s)")
    table = ["reader", "--catalog", "sales", "--schema", "main", "--table", "t"]
    cli("row-policy", "add", *table, "--predicate-sql", "n = 2")
    mask = ask("column-policy", "add", *table, "--column", "s", "--action", "MASK", "--transform-sql", "'*'")
    wait_until(lambda: qod.sql("terminal", "bi", "FROM t", **BOB) == [(2, "*")])
    assert (
        f"│ {mask['id']} │ sales   │ main   │ t     │ s      │ mask   │"
        in cli("column-policy", "list", "reader").stdout
    )
    assert cli("column-policy", "remove", "reader", mask["id"]).stdout == "Done.\n"
    wait_until(lambda: qod.sql("terminal", "bi", "FROM t", **BOB) == [(2, "b")])
    assert "│ bob " in cli("database", "readers", "sales", "--schema", "main", "--table", "t").stdout


def test_update_changes_only_what_is_given_and_replace_resets_the_rest(cli, ask):
    flags = ["--suspended", "--description", "123", "--limits.sessions-per-user", "7"]
    assert ask("pool", "create", "spare", "--tenant-db", "sales", *flags)["description"] == "123"
    updated = ask("pool", "update", "spare", "--limits.idle-timeout-seconds", "60", "--unset", "description")
    assert (updated["limits"]["sessionsPerUser"], updated["limits"]["idleTimeoutSeconds"]) == (7, 60)
    assert updated["suspended"]
    assert "description" not in updated
    assert "limits" not in ask("pool", "replace", "spare", "--tenant-db", "sales", "--suspended")
    assert yaml.safe_load(cli("pool", "get", "spare").stdout) == ask("pool", "get", "spare")
    assert "delete pool terminal/spare" in cli("pool", "delete", "spare").stdout


def test_a_file_that_was_read_before_another_change_does_not_undo_it(cli, ask, tmp_path):
    cli("user", "create", "leaver", "--kind", "admin")
    read, tag = cli("user", "get", "leaver", "--save-etag", tmp_path / "tag").stdout, (tmp_path / "tag").read_text()
    cli("user", "update", "leaver", "--enabled", "false", "--kind", "user", "--if-match", tag)
    for words in ["replace", "-f", "-"], ["update", "-f", "-"], ["delete", "--if-match", tag.strip('"\n')]:
        assert "someone else has changed" in cli("user", *words, "leaver", stdin=read, check=False).stderr
    assert "someone else" in cli("user", "add-role", "leaver", "reader", "--if-match", tag, check=False).stderr
    assert not ask("user", "replace", "leaver")["enabled"]
    assert not ask("user", "update", "leaver", "--unset", "enabled")["enabled"]

    assert ask("user", "replace", "copy", "-f", "-", stdin=read)["kind"] == "admin"
    assert ask("user", "replace", "leaver", "-f", "-", "--if-match", "*", stdin=read)["enabled"]
    edited = cli("user", "get", "leaver").stdout + "description: edited\n"
    assert ask("user", "replace", "leaver", "-f", "-", stdin=edited)["description"] == "edited"


@pytest.mark.parametrize(
    ("words", "theirs", "passes"),
    [
        (["update", "--description", "mine"], {"email": "theirs"}, True),
        (["update", "--description", "mine"], {"description": "theirs"}, False),
        (["update", "--description", "mine", "--password"], {"email": "theirs"}, False),
        (["replace", "--description", "mine"], {"email": "theirs"}, False),
        (["delete"], {"email": "theirs"}, False),
    ],
)
def test_a_change_made_while_a_command_runs_is_not_lost(qod, cli, ask, words, theirs, passes):
    cli("user", "replace", "raced")
    writes = []

    @Request.application
    def proxy(request):
        if request.method != "GET":
            writes.append(request.get_json(silent=True))
            assert qod.api("PATCH", request.path, json=theirs).ok
        headers = {name: request.headers.get(name) for name in ("If-Match", "Content-Type")}
        reply = qod.api(request.method, request.path, data=request.get_data(), headers=headers)
        return Response(reply.content, reply.status_code, {"ETag": reply.headers.get("ETag", "")})

    with web_server(proxy) as url:
        done = cli("user", *words, "raced", env={"QOD_URL": url}, stdin="my password\n", check=False)
    assert (done.returncode == 0, "someone else has changed" in done.stderr) == (passes, not passes)
    assert ask("user", "get", "raced").items() >= ({"description": "mine"} if passes else {}).items() | theirs.items()
    secret = {"password": "my password"} if "--password" in words else {}
    assert writes[0] in (None, {"username": "raced", "description": "mine", **secret})


def test_apply_can_be_held_to_the_export_that_was_edited(cli, tmp_path):
    exported, tag = cli("export", "--save-etag", tmp_path / "tag").stdout, (tmp_path / "tag").read_text()
    apply = ["apply", "-", "--tenant", "terminal", "--if-match", tag]
    assert cli(*apply, stdin=exported).stdout == "No changes.\n"
    cli("group", "create", "later")
    assert "someone else has changed" in cli(*apply, stdin=exported, check=False).stderr


def test_fields_come_from_a_file_and_flags_override_it(ask, tmp_path):
    (tmp_path / "group.yaml").write_text("name: no\ndescription: old\n", encoding="utf-8-sig", newline="\r\n")
    flags = ["--description", "new", "--roles", "reader", "--pool-grants", "{pool: bi}"]
    assert ask("group", "create", "-f", tmp_path / "group.yaml", *flags) == {
        "name": "no",
        "description": "new",
        "roles": ["reader"],
        "poolGrants": [{"pool": "bi"}],
    }


@pytest.mark.parametrize("piped", ["\ufeff sé cret \r\n", " sé cret \r", " sé cret "])
def test_a_piped_password_keeps_its_spaces_and_loses_its_files_marks(cli, ask, piped):
    cli("user", "replace", "piped", "--password", stdin=piped)
    login = {"QOD_USER": "piped", "QOD_USER_TENANT": "terminal", "QOD_PASSWORD": " sé cret "}
    assert ask("me", "get", env=login)["username"] == "piped"


@pytest.mark.parametrize("name", ["a/b?c#d", "../../pools/bi", "Zoë O'Neil & co", "100%"])
def test_an_odd_name_reaches_its_own_user(cli, ask, name):
    cli("user", "create", name)
    cli("user", "add-pool", name, "*")
    assert ask("user", "get", name)["username"] == name
    assert "│ *" in cli("user", "list", "--search", name).stdout
    assert [change["name"] for change in ask("user", "delete", name)["changes"]] == [name]


def test_a_list_longer_than_a_page_is_whole_unless_limited(qod, cli, ask):
    names = [f"many{number:04}" for number in range(1005)]
    qod.apply(
        {"tenants": [{"name": "terminal_many"}], "groups": [{"tenant": "terminal_many", "name": n} for n in names]}
    )
    assert [group["name"] for group in ask("group", "list", "-t", "terminal_many")] == names
    limited = cli("group", "list", "-t", "terminal_many", "--limit", "2", "--json")
    assert (len(json.loads(limited.stdout)), "raise --limit" in limited.stderr) == (2, True)
    cli("tenant", "delete", "terminal_many", "--confirm", "terminal_many")


def test_a_running_statement_is_listed_killed_and_then_in_history(qod, cli, ask):
    sql = "SELECT sum(hash(i)) AS endless FROM range(1e15::BIGINT) t(i)"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(qod.sql, "terminal", "bi", sql)
        [statement] = wait_until(lambda: ask("statement", "list"))
        cli("statement", "kill", statement["id"])
        assert isinstance(running.exception(), dbapi.Error)
    wait_until(lambda: "endless" in cli("history", "--id", statement["id"]).stdout)
    assert "│ terminal " in cli("usage").stdout
    assert "│ ready " in cli("node", "list", "--pool", "bi").stdout


def test_a_saved_login_serves_admin_commands_and_sql_until_logout(qod, cli, tmp_path):
    home, saved = {"XDG_CONFIG_HOME": str(tmp_path)}, tmp_path / "qod/login.json"
    login = ["login", "--url", qod.url, "--tenant", "terminal", "--user", "bob", "--tls-ca", qod.certificate]
    qod_command(*login, env={**home, "QOD_PASSWORD": BOB["password"]})
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert "Bob" not in saved.read_text()

    assert "username: bob" in qod_command("me", "get", env=home).stdout
    assert qod_command("sql", "-p", "bi", "--format=csv", "SELECT 1 a", env=home).stdout == "a\n1\n"
    assert "access denied" in qod_command("user", "list", env=home, check=False).stderr
    elsewhere = qod_command("me", "get", "--url", f"http://localhost:{qod.http_port}", env=home, check=False)
    assert "the saved login is for" in elsewhere.stderr

    token = json.loads(saved.read_text())["token"]
    qod_command("logout", env=home)
    assert "not logged in" in qod_command("me", "get", env=home, check=False).stderr
    assert "run `qod login`" in qod_command("me", "get", "--url", qod.url, env={"QOD_TOKEN": token}, check=False).stderr


def test_a_user_changes_their_password_and_uses_a_token(qod, cli, ask):
    cli("user", "create", "alice", "--password", stdin="first\r\n")
    alice = {"QOD_USER": "alice", "QOD_USER_TENANT": "terminal"}
    cli("me", "change-password", stdin="first\nsecond\n", env={**alice, "QOD_PASSWORD": "first"})
    issued = ask("token", "create", "ci", env={**alice, "QOD_PASSWORD": "second"})
    as_token = {"QOD_URL": qod.url, "QOD_TOKEN": issued["token"]}
    assert "│ ci " in qod_command("token", "list", env=as_token).stdout
    cli("user", "revoke-token", "alice", issued["id"])
    assert qod_command("token", "list", env=as_token, check=False).returncode == 1


def test_a_dry_run_changes_nothing_and_an_export_applies_back(cli, ask):
    exported = cli("export").stdout
    assert "username: bob" in exported
    assert cli("apply", "-", stdin=exported).stdout == "No changes.\n"

    changed = yaml.safe_load(exported)
    changed["tenants"][0]["displayName"] = "Terminal"
    assert cli("apply", "--dry-run", "-", stdin=yaml.safe_dump(changed)).stdout.splitlines() == [
        "update tenant terminal",
        '    + displayName: "Terminal"',
        "1 change to make. This was a dry run.",
    ]
    assert "displayName" not in ask("tenant", "get", "terminal")


@pytest.mark.parametrize(
    ("words", "env", "cause"),
    [
        (["user", "get", "nobody"], {}, "there is no user `nobody`"),
        (["user", "get", ".."], {}, "`..` cannot be a name"),
        (["user", "create", "nobody", "--password"], {}, "standard input has no line for --password"),
        (["tenant", "delete", "terminal"], {}, "confirm"),
        (["apply", "missing.yaml"], {}, "cannot read missing.yaml"),
        (["apply", "/dev/zero"], {}, "larger than the limit of 16 MiB"),
        (["me", "get"], {"QOD_USER": "bob"}, "--as-tenant"),
        (["me", "get"], {"QOD_URL": f"http://127.0.0.1:{free_port()}"}, "cannot reach the manager"),
        (["me", "get"], {"QOD_URL": "localhost:20900"}, "starts with http://"),
    ],
)
def test_a_mistake_is_named(cli, words, env, cause):
    failed = cli(*words, env=env, check=False)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert cause in failed.stderr


def test_a_superuser_is_asked_for_the_tenant(qod):
    assert "name a tenant with --tenant" in qod.cli("user", "list", check=False).stderr


def test_bash_completes_an_admin_commands_flags():
    script = """source <(qod completions bash); COMP_WORDS=(qod pool create --tenant-); COMP_CWORD=3
                _qod qod --tenant- create; echo "${COMPREPLY[@]}" """
    assert run("bash", "-c", script, env={"PATH": PATH}).stdout == "--tenant-db\n"
