"""What is particular to a store in JetStream."""

import random
from pathlib import Path

import pytest
from servers import cluster_in, server_in
from stores import (
    await_shipping,
    diary,
    diary_at,
    latest,
    restored,
    snapshot,
    spans,
    steps_in,
    write_diary,
)

from support.build import BUILD, SNAPSHOT, compile_program
from support.process import run
from support.states import name_of

SECRET = "s3cr3t-w0rd"


def stream(name="history", **limits):
    return {"name": name, "subjects": [f"snapshot.{name}.entries"], "discard": "new", **limits}


def test_three_servers_outlive_their_leader(data, tmp_path, archive, follow, spawn):
    with cluster_in(tmp_path) as servers:
        store = f"nats://{','.join(f'127.0.0.1:{each.port}' for each in servers)}/history"
        standby = data.with_name("standby")
        archiver = archive(data, store).ready()
        follower = follow(store, standby).ready()
        writer = spawn(*diary(data, 300, pause=2000))
        writer.until(lambda: len(steps_in(writer.output())) >= 50)

        info = servers[0].ask("STREAM.INFO.history")
        assert info["config"]["num_replicas"] == 3
        servers[int(info["cluster"]["leader"])].kill()
        writer.ends(0)
        follower.until(lambda: name_of(standby) == name_of(data)).stop(quiet=False)
        archiver.stop(quiet=False)
        assert standby.read_bytes() == diary_at(300)
        assert (
            "commits 0 to 300," in run(SNAPSHOT, "history", "--verify", store, quiet=False).stdout
        )


def test_a_file_goes_in_messages_as_small_as_the_stream_wants(data, server, archive):
    server.ask("STREAM.CREATE.history", **stream(max_msg_size=20_000))
    data.write_bytes(random.Random(1).randbytes(3 << 20))
    archive(data, server.url()).ready().stop()
    assert restored(server.url()) == data.read_bytes()


def test_a_reader_may_break_off_while_entries_arrive(data, server, archive):
    archiver = archive(data, server.url()).ready()
    steps = write_diary(data, 200, pause=3000)
    archiver.stop()
    source = Path(__file__).with_name("slow_receiver.c")
    slowly = {
        "LD_PRELOAD": compile_program(source, "-shared", "-fPIC", plain=True),
        # Whatever is freed is overwritten.
        "GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0",
    }
    for number in range(20, 120, 10):
        assert restored(server.url(), "--commit", number, env=slowly) == diary_at(steps[number])


def test_a_full_stream_is_waited_for(data, server, archive):
    server.ask("STREAM.CREATE.history", **stream())
    archiver = archive(data, server.url()).ready()
    count = server.ask("STREAM.INFO.history")["state"]["messages"]
    assert "error" not in server.ask("STREAM.UPDATE.history", **stream(max_msgs=count))
    write_diary(data, 500)
    archiver.says("trying again")
    assert latest(server.url())[1] < 500
    server.ask("STREAM.UPDATE.history", **stream())
    await_shipping(archiver, data, server.url())
    assert spans(server.url(), "--verify") == [(name_of(data)[0], 0, 500)]


@pytest.mark.parametrize(
    "fault",
    [
        {"max_age": 10**12},
        {"max_msgs": 99, "discard": "old"},
        {"max_bytes": 10**6},
        {"subjects": ["orders"]},
    ],
)
def test_a_stream_that_would_lose_entries_is_refused(data, server, archive, fault):
    assert "error" not in server.ask("STREAM.CREATE.history", **stream(**fault))
    archive(data, server.url()).ends(1, "must never drop messages")


def test_replicas_that_there_cannot_be_are_refused(data, server, tmp_path, archive):
    archive("--replicas", 3, data, server.url()).ends(1, "replicas")
    archive("--replicas", 3, data, tmp_path / "store").ends(2, "no replicas")


def test_a_server_that_is_down_at_the_start_is_named(data, server, archive):
    server.kill()
    archive(data, server.url()).ends(1, server.url(), "cannot use the server")
    snapshot("history", server.url(), status=1, says=[server.url()])


@pytest.mark.parametrize("name", ["", "a.b", "a b", "a/b", "*", ">"])
def test_a_name_that_no_stream_can_have_is_wrong_use(server, name):
    snapshot("history", server.url(name), status=2, says=["nats://HOST:PORT/NAME"])


@pytest.mark.parametrize(
    ("options", "settings", "secret"),
    [
        (["--user", "ann", "--pass", SECRET], {"NATS_USER": "ann"}, "NATS_PASSWORD"),
        (["--auth", SECRET], {}, "NATS_TOKEN"),
    ],
)
def test_credentials_come_from_variables(data, tmp_path, archive, options, settings, secret):
    with server_in(tmp_path, *options) as server:
        right, wrong = ({**settings, secret: value} for value in (SECRET, f"not-{SECRET}"))
        archive(data, server.url(), env=right).ready().stop()
        assert restored(server.url(), env=right) == diary_at(0)
        for env in wrong, {}:
            result = snapshot("history", server.url(), env=env, status=1, says=["Auth"])
            assert SECRET not in result.stdout + result.stderr


def test_a_password_in_a_url_is_refused_and_never_repeated(data, server):
    url = server.url().replace("//", f"//ann:{SECRET}@")
    for arguments in ["history", url], ["archive", url, data], ["restore", data, url]:
        assert SECRET not in snapshot(*arguments, status=2, says=["URL"]).stderr


def certificate(folder, name):
    files = folder / f"{name}.pem", folder / f"{name}.key"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", files[1]]
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", *key, *subject, "-out", files[0])
    return files


def test_tls_proves_both_sides(data, tmp_path, archive):
    own, client, stranger = (certificate(tmp_path, name) for name in ("own", "client", "stranger"))
    options = "--tlsverify", "--tlscert", own[0], "--tlskey", own[1], "--tlscacert", client[0]
    with server_in(tmp_path, *options) as server:
        store = server.url(scheme="tls")
        identity = {"NATS_CERT": client[0], "NATS_KEY": client[1]}
        right = {"NATS_CA": own[0], **identity}
        archive(data, store, env=right).ready().stop()
        assert restored(store, env=right) == diary_at(0)
        for wrong in identity, {**right, "NATS_CA": stranger[0]}, {"NATS_CA": own[0]}:
            snapshot("history", store, env=wrong, status=1, says=["cannot use the server"])
        snapshot("history", store, env={"NATS_CA": tmp_path / "absent"}, status=2, says=["NATS_CA"])


def test_a_server_is_not_trusted_without_a_known_certificate(tmp_path):
    own = certificate(tmp_path, "own")
    with server_in(tmp_path, "--tls", "--tlscert", own[0], "--tlskey", own[1]) as server:
        for store in server.url(scheme="tls"), server.url():
            snapshot("history", store, status=1, says=["cannot use the server"])
            snapshot("history", store, env={"NATS_CA": own[0]}, status=2, says=["no such store"])


def test_tls_is_not_given_up_for_a_plain_server(server):
    snapshot("history", server.url(scheme="TLS"), status=1, says=["cannot use the server"])


def test_only_the_module_needs_the_client_library():
    def needs(binary):
        return run("readelf", "--dynamic", binary).stdout

    assert "libnats" in needs(BUILD / "lib/snapshot/nats-store.so")
    assert "libnats" not in needs(SNAPSHOT) + needs(BUILD / "lib/libsnapshot.so")
    assert "libzstd" not in needs(BUILD / "lib/libsnapshot.so")
