"""TLS in both roles, with OpenSSL at the other end."""

import re
import select
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count, islice
from pathlib import Path

import pytest
from certificates import DAY, Authority, Identity
from handler import (
    EACH_BACKEND,
    FILLS,
    Handler,
    Mode,
    Settings,
    endpoint,
    fill,
    run,
    write_session,
    write_tables,
)
from processes import LOOPBACK, Process, free_port
from wire import Counterparty, dial, listen

pytestmark = pytest.mark.parametrize("mode", EACH_BACKEND, ids=str)
PROTOCOLS = ["TLSv1.2", "TLSv1.3"]
TLS13_SUITES = ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"]


@pytest.fixture
def authority(tmp_path: Path) -> Authority:
    return Authority(tmp_path, "Private CA")


def stunnel(folder: Path, services: dict[str, Settings]) -> Process:
    lines = ["foreground = yes", "syslog = no", "pid ="]
    for name, options in services.items():
        lines += [f"[{name}]", *(f"{key} = {value}" for key, value in options.items())]
    file = folder / "stunnel.conf"
    file.write_text("\n".join(lines) + "\n")
    return Process(["stunnel4", file], folder)


def presenting(identity: Identity) -> Settings:
    return {"cert": identity.certificate, "key": identity.key}


def trusting(authority: Authority) -> Settings:
    return {"verifyChain": "yes", "CAfile": authority.certificate}


def secure_handler(folder: Path, mode: Mode, settings: Settings, *flags: str) -> Handler:
    write_session(folder, settings | {"SocketUseSSL": "Y"})
    write_tables(folder, FILLS)
    return run(folder, mode, *flags)


def exchange_rows(handler: Handler, venue: Counterparty) -> None:
    """Messages both ways, some longer than a TLS record."""
    orders = [f"order-{number}" for number in range(200)]
    for number, order in enumerate(orders):
        venue.send("8", f"{fill(order)}|58={'x' * (40_000 if number % 50 == 0 else 1)}")
    venue.ping()
    handler.wait_for_order(orders[-1])
    handler.child.terminate()
    venue.expect("5")
    venue.send("5")
    handler.wait_for_success()
    assert handler.orders() == orders


def wait_for_reason(handler: Handler, reason: str) -> None:
    handler.wait_for(lambda: re.search(reason, handler.logs(), re.IGNORECASE), f"{reason} in a log")


@contextmanager
def dialling(
    folder: Path,
    mode: Mode,
    ours: Settings,
    theirs: Settings,
    by_name: Settings | None = None,
    flags: Sequence[str] = (),
) -> Iterator[tuple[Handler, socket.socket]]:
    """fixfeed initiates. Yields the listener behind stunnel; `by_name` serves the SNI b.test."""
    port = free_port()
    with listen() as listener:
        behind: Settings = {"connect": f"{LOOPBACK}:{listener.getsockname()[1]}"}
        services = {"venue": theirs | behind | {"accept": f"{LOOPBACK}:{port}"}}
        if by_name:
            services["named"] = by_name | behind | {"sni": "venue:b.test"}
        with (
            stunnel(folder, services),
            secure_handler(folder, mode, endpoint("initiator", port) | ours, *flags) as handler,
        ):
            yield handler, listener


def serve_rows(handler: Handler, listener: socket.socket) -> None:
    with Counterparty(listener.accept()[0]) as venue:
        venue.answer_logon(venue.expect("A"))
        exchange_rows(handler, venue)


def verifying(authority: Authority, name: str) -> Settings:
    return {"CertificationAuthoritiesFile": authority.certificate, "SSLServerName": name}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_initiator_names_its_server_and_trusts_a_private_authority(
    tmp_path: Path, authority: Authority, mode: Mode, protocol: str
) -> None:
    only: Settings = {"sslVersion": protocol}
    default, named = (presenting(authority.issue(name)) | only for name in ("a.test", "b.test"))
    with dialling(tmp_path, mode, verifying(authority, "b.test"), default, named) as ends:
        serve_rows(*ends)


@pytest.mark.parametrize(
    "suite",
    [
        {"sslVersion": "TLSv1.2", "ciphers": "ECDHE-ECDSA-AES128-GCM-SHA256"},
        {"sslVersion": "TLSv1.2", "ciphers": "ECDHE-ECDSA-AES256-GCM-SHA384"},
        {"sslVersion": "TLSv1.2", "ciphers": "ECDHE-ECDSA-CHACHA20-POLY1305"},
        *({"sslVersion": "TLSv1.3", "ciphersuites": name} for name in TLS13_SUITES),
    ],
    ids=lambda suite: list(suite.values())[1],
)
def test_each_cipher_carries_rows(
    tmp_path: Path, authority: Authority, mode: Mode, suite: Settings
) -> None:
    theirs = presenting(authority.issue("a.test")) | suite
    with dialling(tmp_path, mode, verifying(authority, "a.test"), theirs) as ends:
        serve_rows(*ends)


def test_a_warm_hot_thread_takes_no_page_fault(
    tmp_path: Path, authority: Authority, mode: Mode
) -> None:
    port, orders = free_port(), count()
    flags = ["--metrics.listen", f"{LOOPBACK}:{port}"]

    def page_faults() -> list[str]:
        with dial(port) as client:
            client.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            return re.findall(r"^fixfeed_page_faults_total.*", client.makefile().read(), re.M)

    def is_quiet(venue: Counterparty) -> bool:
        before = page_faults()
        for _ in range(20):
            for order in islice(orders, 100):
                venue.send("8", fill(f"order-{order}"))
            venue.ping()
        return bool(before) and page_faults() == before

    ours, theirs = verifying(authority, "a.test"), presenting(authority.issue("a.test"))
    with (
        dialling(tmp_path, mode, ours, theirs, flags=flags) as (_, listener),
        Counterparty(listener.accept()[0]) as venue,
    ):
        venue.answer_logon(venue.expect("A"))
        # The kernel may take any process's pages away, so one quiet spell is all that is demanded.
        assert any(is_quiet(venue) for _ in range(20))


def test_an_initiator_presents_its_certificate(
    tmp_path: Path, authority: Authority, mode: Mode
) -> None:
    client = authority.issue("feed.test")
    ours = verifying(authority, "a.test") | {
        "ClientCertificateFile": client.certificate,
        "ClientCertificateKeyFile": client.key,
    }
    theirs = presenting(authority.issue("a.test")) | trusting(authority)
    with dialling(tmp_path, mode, ours, theirs) as ends:
        serve_rows(*ends)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("other authority", "unknown ?issuer"),
        ("system roots only", "unknown ?issuer"),
        ("other name", "not ?valid ?for ?name"),
        ("expired", "expired"),
        ("revoked", "revoked"),
        ("client certificate demanded", "certificate ?required"),
    ],
)
def test_an_initiator_says_why_tls_failed_and_its_logon_reaches_no_one(
    tmp_path: Path, authority: Authority, mode: Mode, fault: str, reason: str
) -> None:
    issuer = Authority(tmp_path, "Other CA") if fault == "other authority" else authority
    name = "c.test" if fault == "other name" else "a.test"
    server = issuer.issue(name, -DAY if fault == "expired" else DAY)
    ours, theirs = verifying(authority, "a.test"), presenting(server)
    if fault == "system roots only":
        del ours["CertificationAuthoritiesFile"]
    elif fault == "revoked":
        ours["CertificateRevocationListFile"] = authority.revoke(server)
    elif fault == "client certificate demanded":
        theirs |= trusting(authority)

    with dialling(tmp_path, mode, ours, theirs) as (handler, listener):
        wait_for_reason(handler, reason)
        handler.stop()
        assert select.select([listener], [], [], 0)[0] == []


@contextmanager
def accepting(
    folder: Path, mode: Mode, authority: Authority, ours: Settings
) -> Iterator[tuple[Handler, int]]:
    port = free_port()
    server = authority.issue("feed.test")
    identity = {"ServerCertificateFile": server.certificate, "ServerCertificateKeyFile": server.key}
    with secure_handler(folder, mode, endpoint("acceptor", port) | identity | ours) as handler:
        dial(port).close()
        yield handler, port


@contextmanager
def client(
    folder: Path, authority: Authority, handler_port: int, theirs: Settings
) -> Iterator[Counterparty]:
    port = free_port()
    service = theirs | trusting(authority)
    service |= {
        "client": "yes",
        "checkHost": "feed.test",
        "accept": f"{LOOPBACK}:{port}",
        "connect": f"{LOOPBACK}:{handler_port}",
    }
    with stunnel(folder, {"feed": service}), Counterparty(dial(port)) as venue:
        yield venue


def assert_turned_away(venue: Counterparty) -> None:
    with suppress(ConnectionError):
        venue.send("A", "98=0|108=30")
    assert venue.stream.read() is None


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_acceptor_serves_tls_and_not_plain_text(
    tmp_path: Path, authority: Authority, mode: Mode, protocol: str
) -> None:
    with accepting(tmp_path, mode, authority, {}) as (handler, port):
        with Counterparty(dial(port)) as plain:
            assert_turned_away(plain)
        with client(tmp_path, authority, port, {"sslVersion": protocol}) as venue:
            venue.log_on()
            exchange_rows(handler, venue)


def test_an_acceptor_admits_only_a_valid_client_certificate(
    tmp_path: Path, authority: Authority, mode: Mode
) -> None:
    revoked = authority.issue("venue.test")
    ours: Settings = {
        "CertificationAuthoritiesFile": authority.certificate,
        "CertificateRevocationListFile": authority.revoke(revoked),
        "CertificateVerifyLevel": 1,
    }
    refusals = {
        "no ?certificate": {},
        "unknown ?issuer": presenting(Authority(tmp_path, "Other CA").issue("venue.test")),
        "expired": presenting(authority.issue("venue.test", -DAY)),
        "revoked": presenting(revoked),
    }
    with accepting(tmp_path, mode, authority, ours) as (handler, port):
        for reason, theirs in refusals.items():
            with client(tmp_path, authority, port, theirs) as venue:
                assert_turned_away(venue)
            wait_for_reason(handler, reason)
        with client(tmp_path, authority, port, presenting(authority.issue("venue.test"))) as venue:
            venue.log_on()
            exchange_rows(handler, venue)


def test_a_reload_changes_the_authority_that_clients_need(
    tmp_path: Path, authority: Authority, mode: Mode
) -> None:
    successor, trusted = Authority(tmp_path, "Next CA"), tmp_path / "trusted.pem"
    trusted.write_bytes(authority.certificate.read_bytes())
    ours: Settings = {"CertificationAuthoritiesFile": trusted, "CertificateVerifyLevel": 1}
    with accepting(tmp_path, mode, authority, ours) as (handler, port):
        trusted.write_bytes(successor.certificate.read_bytes())
        handler.reload()
        with client(tmp_path, authority, port, presenting(authority.issue("venue.test"))) as venue:
            assert_turned_away(venue)
        with client(tmp_path, authority, port, presenting(successor.issue("venue.test"))) as venue:
            venue.log_on()
            exchange_rows(handler, venue)


@pytest.mark.parametrize("suite", TLS13_SUITES)
def test_a_session_goes_on_through_padded_records_and_new_keys(
    tmp_path: Path, authority: Authority, mode: Mode, suite: str
) -> None:
    ours, theirs = socket.socketpair()
    errors, pipe = tmp_path / "s_client.err", theirs.fileno()
    with accepting(tmp_path, mode, authority, {}) as (handler, port), errors.open("wb") as log:
        command = f"openssl s_client -quiet -no_ign_eof -record_padding 512 -ciphersuites {suite}"
        words = [*command.split(), "-connect", f"{LOOPBACK}:{port}"]
        with (
            theirs,
            subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=log) as openssl,
            ExitStack() as cleanup,
            Counterparty(ours) as venue,
        ):
            cleanup.callback(openssl.kill)
            venue.log_on()
            # A line of `k` has OpenSSL replace its own key, and `K` asks for ours too.
            for done, line in enumerate([b"k\n", b"K\n", b"K\n"]):
                ours.sendall(line)
                handler.wait_for(partial(has_updated, errors, done + 1), "a key update")
                venue.ping()
            venue.send("8", fill("last"))
            handler.wait_for_order("last")


def has_updated(errors: Path, times: int) -> bool:
    return errors.read_text().count("KEYUPDATE") == times
