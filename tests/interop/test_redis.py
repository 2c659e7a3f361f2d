"""The Redis gateway, between a real redis-server and a counterparty driven by the test."""

import json
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from urllib.parse import quote as escaped

import handler
import pytest
from handler import Handler
from processes import DEADLINE, LOOPBACK, free_port, path_from
from redis_server import LONG, PASSWORD, RedisServer, Subscriber
from wire import Counterparty, Message, dial, listen

REPLIES = "fixfeed:response:*"


def ask(identifier: str) -> str:
    return f"35=R|131={identifier}|146=1|55=EUR/USD"


def quote(identifier: str, quote_id: object = 1) -> str:
    return f"131={identifier}|117={quote_id}|55=EUR/USD"


def fields(reply: dict[str, str]) -> Message:
    return Message.parse(reply["message"], "|")


class Site:
    """A handler that accepts one session, and can be started again on the same store."""

    def __init__(self, stack: ExitStack, folder: Path, url: str, venue: str = "VENUE") -> None:
        self.stack, self.folder, self.url, self.name = stack, folder, url, venue
        self.port = free_port()
        handler.write_session(
            folder, handler.endpoint("acceptor", self.port) | {"TargetCompID": venue}
        )
        handler.write_tables(folder, handler.FILLS)

    def launch(self, *flags: str) -> None:
        mode = handler.Mode("auto", "compact")
        started = handler.run(self.folder, mode, "--redis.url", self.url, *flags)
        self.handler: Handler = self.stack.enter_context(started)

    def wait_for_redis(self, times: int = 1) -> None:
        self.handler.wait_for(
            lambda: self.handler.output().count(" is ready") >= 3 * times, "the gateway"
        )

    def start(self, *flags: str) -> None:
        self.launch(*flags)
        self.wait_for_redis()

    def ctl(self, *words: str) -> str:
        command = [str(path_from("INTEROP_FIXFEED")), "ctl", "--control.socket=ctl.sock", *words]
        return subprocess.check_output(command, cwd=self.folder, text=True, timeout=DEADLINE)

    def log_on(self) -> None:
        earlier: Counterparty | None = getattr(self, "venue", None)
        self.venue: Counterparty = self.stack.enter_context(Counterparty(dial(self.port)))
        self.venue.route = f"49={self.name}|56=FEED"
        self.venue.next_out = earlier.next_out if earlier else 1
        self.venue.log_on()


@pytest.fixture
def stack() -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def redis(stack: ExitStack, tmp_path: Path) -> RedisServer:
    return stack.enter_context(RedisServer(tmp_path))


@pytest.fixture
def unstarted(stack: ExitStack, tmp_path: Path, redis: RedisServer) -> Site:
    return Site(stack, tmp_path / "site", redis.url)


@pytest.fixture
def site(unstarted: Site) -> Site:
    unstarted.start()
    unstarted.log_on()
    return unstarted


@pytest.mark.parametrize("sync", ["100ms", "always"])
def test_each_client_gets_all_its_replies_and_no_others(
    redis: RedisServer, unstarted: Site, sync: str
) -> None:
    unstarted.start("--journal.sync", sync)
    unstarted.log_on()
    venue, replies = unstarted.venue, Subscriber(redis, REPLIES)
    redis.publish("a", ask("{id}"), session="VENUE")
    a = venue.expect("R")[131]
    redis.add("b", ask("{id}") + "|60={now}", session="FIX.4.4:FEED->VENUE")
    b = venue.expect("R")[131]
    assert a != b
    for number, identifier in enumerate([b, "nobody's", a, b]):
        venue.send("S", quote(identifier, number))
    heard = [replies.next() for _ in range(3)]
    assert [(it["cid"], fields(it)[117]) for it in heard] == [("b", "0"), ("a", "2"), ("b", "3")]
    assert heard[1] | {"message": ""} == {
        "cid": "a",
        "status": "FIX_RECEIVED",
        "msgType": "S",
        "message": "",
    }
    request = {"cid": "a", "status": "FIX_QUEUED", "msgType": "R", "message": ask(a)}
    assert redis.stored("a") == [request, heard[1]]
    lasting = [key for key in redis.client.keys("*") if redis.client.ttl(key) == -1]
    assert lasting == ["fixfeed:requests"]
    assert 86_000 < redis.client.ttl("fixfeed:messages:a") <= 86_400


def test_an_order_is_sent_only_where_it_is_allowed(redis: RedisServer, site: Site) -> None:
    order = "35=D|11={id}|55=IBM|54=1|60={now}|38=100|40=1"
    replies = Subscriber(redis, REPLIES)
    redis.publish("order", order)
    reply = replies.next()
    assert reply["status"] == "FIX_SEND_ERROR" and "--redis.allow" in reply["error"]
    redis.publish("quote", ask("q"))
    site.venue.expect("R")

    site.handler.kill()
    site.start("--redis.allow", "all")
    site.log_on()
    redis.publish("order", order)
    assert site.venue.expect("D")[40] == "1"


def test_published_requests_wait_in_the_handler_while_it_is_behind(
    redis: RedisServer, site: Site
) -> None:
    client = redis.client
    client.config_set("client-output-buffer-limit", "pubsub 4mb 0 0")
    # Without scripts the gateway can settle nothing.
    client.acl_setuser("default", enabled=True, commands=["-evalsha"])
    site.handler.wait_for_log("the gateway: ")
    cids = [f"c{number}" for number in range(5000)]
    for first in range(0, len(cids), 100):
        # The last 900 are 27 MB, which no socket's buffer holds.
        padding = "x" * (30_000 if first >= 4100 else 1)
        with client.pipeline(transaction=False) as pipeline:
            for cid in cids[first : first + 100]:
                request = {"cid": cid, "message": ask(cid + padding), "ttl_ms": 1}
                pipeline.publish("fixfeed:request", json.dumps(request))
            assert pipeline.execute() == [1] * 100
        redis.wait_for(
            lambda: all(it["omem"] == "0" for it in client.client_list("pubsub")), "a read"
        )
    client.acl_setuser("default", enabled=True, commands=["+evalsha"])
    redis.wait_for_stored(cids[-1], 2)
    assert client.exists(*(f"fixfeed:messages:{cid}" for cid in cids)) == len(cids)
    assert redis.statuses(cids[-1]) == ["FIX_QUEUED", "FIX_EXPIRED"]


def test_a_subscription_that_redis_closes_is_named(redis: RedisServer, site: Site) -> None:
    redis.client.client_kill_filter(_type="pubsub")
    site.handler.wait_for_log("client-output-buffer-limit pubsub")


def test_rejects_find_their_request(redis: RedisServer, unstarted: Site) -> None:
    site = unstarted
    site.start("--redis.allow", "B,R")
    site.log_on()
    replies = Subscriber(redis, REPLIES)
    redis.publish("news", "35=B|148=headline|33=1|58=text")
    redis.publish("quote", ask("q"))
    news = site.venue.expect("B")
    site.venue.expect("R")
    site.venue.send("j", "372=R|379=q|380=0")
    site.venue.send("3", f"45={news[34]}")
    heard = [replies.next() for _ in range(2)]
    assert [(it["cid"], it["msgType"]) for it in heard] == [("quote", "j"), ("news", "3")]


def test_an_identifier_is_refused_only_while_it_is_live(redis: RedisServer, site: Site) -> None:
    redis.publish("holder", ask("held"), listen_ms=LONG)
    redis.publish("rival", ask("held"))
    redis.publish("brief", ask("freed"), listen_ms=0)
    assert "tag 131 is live" in redis.wait_for_stored("rival", 1)[0]["error"]
    assert [site.venue.expect("R")[131] for _ in range(2)] == ["held", "freed"]
    site.venue.send("S", quote("freed"))
    site.venue.send("S", quote("held"))
    redis.wait_for_stored("holder", 2)
    assert redis.statuses("brief") == ["FIX_QUEUED"]

    redis.publish("rival", ask("freed"))
    assert site.venue.expect("R")[131] == "freed"
    assert redis.statuses("rival") == ["FIX_QUEUED"]


def test_a_retry_of_a_spent_cid_keeps_its_identifier_from_nobody(
    redis: RedisServer, unstarted: Site
) -> None:
    # Enough for several turns, so that some pairs share one and some do not.
    numbers = [str(number) for number in range(40)]
    for number in numbers:
        redis.client.set(f"fixfeed:claim:spent{number}", "another handler")
        redis.add(f"spent{number}", ask(number), ttl_ms=LONG)
        redis.add(f"invalid{number}", "35=R")
        redis.add(f"fresh{number}", ask(number), ttl_ms=LONG)
    unstarted.start("--control.socket=ctl.sock")
    unstarted.log_on()
    redis.wait_for_stream()
    assert {tuple(redis.statuses(f"fresh{number}")) for number in numbers} == {("FIX_QUEUED",)}
    assert [unstarted.venue.expect("R")[131] for _ in numbers] == numbers
    stored = map(json.loads, unstarted.ctl("messages", "--json").splitlines())
    refused = [it["id"] for it in stored if it["status"] == "FIX_SEND_ERROR"]
    assert sorted(refused) == sorted(f"fixfeed:invalid{number}" for number in numbers)


def test_a_late_subscriber_hears_everything_once_and_in_order(
    redis: RedisServer, site: Site
) -> None:
    redis.publish("late", ask("q"))
    site.venue.expect("R")
    for number in range(3):
        site.venue.send("S", quote("q", number))
        redis.wait_for_stored("late", number + 2)
    replies = Subscriber(redis, REPLIES)
    site.venue.send("S", quote("q", 3))
    assert [fields(replies.next())[117] for _ in range(4)] == list("0123")
    site.venue.send("S", quote("q", 4))
    assert fields(replies.next())[117] == "4"
    assert len(redis.stored("late")) == 6


def test_the_list_keeps_a_thousand_replies_and_the_channel_carries_all(
    redis: RedisServer, site: Site
) -> None:
    replies = Subscriber(redis, REPLIES)
    redis.publish("many", ask("q"))
    site.venue.expect("R")
    for number in range(1100):
        site.venue.send("S", quote("q", number))
    assert [int(fields(replies.next())[117]) for _ in range(1100)] == list(range(1100))
    request, *kept = redis.stored("many")
    assert request["msgType"] == "R" and [int(fields(it)[117]) for it in kept] == list(range(1000))


def test_bad_requests_are_answered_and_change_nothing(redis: RedisServer, unstarted: Site) -> None:
    unstarted.start("--redis.allow", "R,BE")
    unstarted.log_on()
    replies = Subscriber(redis, REPLIES, "fixfeed:error")
    bad: list[tuple[str, object, dict[str, object], str]] = [
        ("c", None, {}, "`message` is missing"),
        ("c", ask("q"), {"ttl": 1}, "`ttl` is unknown"),
        ("c", ask("q"), {"session": "ELSEWHERE"}, "no session is named"),
        ("c", ask("q\x0158=injected"), {}, "control character"),
        ("c", ask("q") + "|49=OTHER", {}, "SenderCompID(49)"),
        ("c", ask("q") + "|35=D", {}, "MsgType(35)"),
        ("c", "35=R|146=1|55=X", {}, "Required tag missing"),
        ("c", "35=5", {}, "session-level"),
        ("c", "35=B|148=headline|33=1|58=text", {}, "--redis.allow"),
        ("c", "35=BE|923=1|924=1|553=me|554=hush-hush", {}, "secret"),
        ("c", ask("x" * 70_000), {}, "at most 65536 bytes"),
        *((cid, ask("q"), {}, "`cid` must be") for cid in ["", "*", "c\r\nDEL x", "c|", "c" * 129]),
    ]
    for cid, message, more, cause in bad:
        redis.publish(cid, message, **more)
        reply = replies.next()
        assert reply["status"] == "FIX_SEND_ERROR" and cause in reply["error"], reply
        assert reply["cid"] == ("c" if cid == "c" else None)
    redis.client.publish("fixfeed:request", b"\xff{")
    assert "JSON object" in replies.next()["error"]
    redis.client.xadd("fixfeed:requests", {"other": "x"})
    assert "field `request`" in replies.next()["error"]
    redis.wait_for_stream()
    assert redis.client.keys("*:messages:*") == ["fixfeed:messages:c"]
    assert "hush-hush" not in str(redis.stored("c"))
    assert not unstarted.handler.files_holding("hush-hush")

    redis.publish("c", ask("mended"))
    sent = unstarted.venue.expect("R")
    assert (sent[34], sent[131]) == ("2", "mended")


def test_a_stream_entry_with_any_bytes_for_a_field_name_holds_up_no_other(
    redis: RedisServer, site: Site
) -> None:
    request = json.dumps({"cid": "odd", "message": ask("odd")})
    redis.client.xadd("fixfeed:requests", {b"\xff": "hush-hush", "request": request})
    redis.add("next", ask("next"))
    assert [site.venue.expect("R")[131] for _ in range(2)] == ["odd", "next"]
    assert not site.handler.files_holding("hush-hush")


def test_a_stream_entry_that_was_deleted_before_it_was_settled_holds_up_no_other(
    redis: RedisServer, site: Site
) -> None:
    site.handler.kill()
    [group] = redis.client.xinfo_groups("fixfeed:requests")
    redis.wait_for(lambda: redis.client.info()["blocked_clients"] == 0, "its read to end")
    redis.add("gone", ask("gone"))
    redis.client.xreadgroup(group["name"], group["name"], {"fixfeed:requests": ">"})
    redis.client.xtrim("fixfeed:requests", 0, approximate=False)
    redis.add("next", ask("next"), ttl_ms=LONG)
    site.start()
    site.log_on()
    assert site.venue.expect("R")[131] == "next"
    redis.wait_for_stream()


def test_a_stream_entry_is_refused_once_though_the_reader_connects_again_meanwhile(
    redis: RedisServer, site: Site
) -> None:
    client = redis.client
    [group] = client.xinfo_groups("fixfeed:requests")

    def readers() -> set[str]:
        return {it["id"] for it in client.client_list() if "b" in it["flags"]}

    # Without scripts the gateway can settle nothing.
    client.acl_setuser("default", enabled=True, commands=["-evalsha"])
    redis.add("bad", "not FIX", ttl_ms=LONG)
    redis.wait_for(lambda: client.xpending("fixfeed:requests", group["name"])["pending"], "a read")
    [reader] = redis.wait_for(readers, "the next read")
    client.client_kill_filter(_id=reader)
    redis.wait_for(lambda: readers() - {reader}, "a new connection")
    client.acl_setuser("default", enabled=True, commands=["+evalsha"])
    redis.add("next", ask("next"), ttl_ms=LONG)
    assert site.venue.expect("R")[131] == "next"
    assert len(redis.statuses("bad")) == 1


def test_an_unheard_refusal_is_not_repeated_once_its_cid_is_sent(
    redis: RedisServer, site: Site
) -> None:
    redis.publish("c", "35=R")
    redis.wait_for_stored("c", 1)
    redis.publish("c", ask("mended"))
    site.venue.expect("R")
    replies = Subscriber(redis, REPLIES)
    site.venue.send("S", quote("mended"))
    assert replies.next()["status"] == "FIX_RECEIVED"


def test_no_request_reaches_another_client_s_channel(redis: RedisServer, site: Site) -> None:
    replies = Subscriber(redis, REPLIES)
    redis.publish("victim", ask("theirs"))
    site.venue.expect("R")
    redis.publish("victim", "malformed")
    redis.publish("victim", ask("again"))
    redis.publish("victim", ask("again"), session="ELSEWHERE")
    redis.publish("other", ask("ours") + "|131=theirs")
    assert "more than once" in replies.next()["error"]
    redis.publish("other", ask("ours") + "|58=131=theirs")
    sent = site.venue.expect("R")
    site.venue.send("S", f"{quote(sent[131])}|58={sent[58]}")
    site.venue.send("S", quote("theirs"))
    heard = [replies.next() for _ in range(2)]
    assert [(it["cid"], fields(it)[131]) for it in heard] == [
        ("other", "ours"),
        ("victim", "theirs"),
    ]
    assert redis.statuses("victim") == ["FIX_QUEUED", "FIX_RECEIVED"]


def test_among_several_sessions_one_must_be_named_and_each_has_its_own_identifiers(
    stack: ExitStack, redis: RedisServer, unstarted: Site
) -> None:
    with (unstarted.folder / "session.cfg").open("a") as sessions:
        sessions.write("[SESSION]\nTargetCompID=OTHER\n")
    unstarted.start()
    unstarted.log_on()
    other = stack.enter_context(Counterparty(dial(unstarted.port)))
    other.route = "49=OTHER|56=FEED"
    other.log_on()
    replies = Subscriber(redis, REPLIES)
    for session, cause in [(None, "`session` is needed"), ("FEED", "could mean")]:
        redis.publish("vague", ask("q"), session=session)
        assert cause in replies.next()["error"]
    redis.publish("first", ask("q"), session="VENUE")
    redis.publish("second", ask("q"), session="OTHER")
    for venue, cid in [(other, "second"), (unstarted.venue, "first")]:
        venue.expect("R")
        venue.send("S", quote("q"))
        assert replies.next()["cid"] == cid


def test_the_gateway_keeps_its_listeners_across_a_reload_and_serves_an_added_session(
    stack: ExitStack, redis: RedisServer, site: Site
) -> None:
    replies = Subscriber(redis, REPLIES)
    redis.publish("before", ask("q"), listen_ms=LONG)
    site.venue.expect("R")
    with (site.folder / "session.cfg").open("a") as sessions:
        sessions.write("[SESSION]\nTargetCompID=OTHER\n")
    site.handler.reload()
    other = stack.enter_context(Counterparty(dial(site.port)))
    other.route = "49=OTHER|56=FEED"
    other.log_on()
    redis.publish("after", ask("q"), session="OTHER")
    other.expect("R")
    for venue, cid in [(other, "after"), (site.venue, "before")]:
        venue.send("S", quote("q"))
        assert replies.next()["cid"] == cid


def test_a_redis_that_starts_late_is_reached_by_unix_socket_as_a_confined_user(
    stack: ExitStack, tmp_path: Path
) -> None:
    # A socket's path must be short.
    path = f"{stack.enter_context(TemporaryDirectory())}/redis.sock"
    site = Site(stack, tmp_path / "site", f"unix://{path}?user=feed&pass=canary")
    site.launch()
    site.log_on()
    site.handler.wait_for_log("it is tried again")
    user = "--user feed on >canary ~fixfeed:* &fixfeed:* +@all -@dangerous"
    redis = stack.enter_context(RedisServer(tmp_path, None, "--unixsocket", path, *user.split()))
    site.wait_for_redis()
    redis.add("c", ask("q"))
    site.venue.expect("R")
    site.venue.send("S", quote("q"))
    assert redis.wait_for_stored("c", 2)[1]["status"] == "FIX_RECEIVED"
    assert not site.handler.files_holding("canary")


def test_bad_flags_are_refused_before_anything_starts(stack: ExitStack, tmp_path: Path) -> None:
    site = Site(stack, tmp_path, f"rediss://:canary@{LOOPBACK}:{free_port()}")
    site.launch("--redis.allow", "R,A", "--cpu.idle", "never")
    assert site.handler.child.wait(DEADLINE) == 2
    said = site.handler.output()
    assert all(flag in said for flag in ["--redis.url", "--redis.allow", "--cpu.idle"])
    assert "canary" not in said and not (tmp_path / "store").exists()


def test_a_spoilt_list_stops_nobody(redis: RedisServer, site: Site) -> None:
    replies = Subscriber(redis, REPLIES)
    redis.publish("c", ask("q"))
    site.venue.expect("R")
    redis.client.set("fixfeed:messages:c", "no list")
    site.venue.send("S", quote("q"))
    assert replies.next()["status"] == "FIX_RECEIVED"


def test_a_request_waits_for_logon_within_its_ttl_and_the_queue_s_limit(
    redis: RedisServer, unstarted: Site
) -> None:
    unstarted.start("--limit.queue", "2", "--control.socket=ctl.sock")
    redis.publish("patient", ask("patient"), ttl_ms=LONG)
    redis.publish("hasty", ask("hasty"), ttl_ms=600)
    assert redis.wait_for_stored("hasty", 2)[1]["status"] == "FIX_EXPIRED"
    # Another thread than the gateway's frees its place.
    redis.wait_for(
        lambda: json.loads(unstarted.ctl("status", "--json"))["sessions"][0]["queued"] == 1,
        "the expired request to leave the queue",
    )
    redis.publish("second", ask("second"), ttl_ms=LONG)
    redis.publish("third", ask("third"), ttl_ms=LONG)
    assert "--limit.queue" in redis.wait_for_stored("third", 2)[1]["error"]
    unstarted.log_on()
    assert [unstarted.venue.expect("R")[131] for _ in range(2)] == ["patient", "second"]
    unstarted.venue.ping()


def test_an_operator_sees_requests_in_the_message_store_and_can_cancel_one(
    redis: RedisServer, unstarted: Site
) -> None:
    ctl = unstarted.ctl
    unstarted.start("--control.socket=ctl.sock")
    redis.publish("invalid", "35=R")
    redis.publish("c", ask("q"), ttl_ms=LONG)
    redis.wait_for(lambda: "fixfeed:c" in ctl("messages", "--json"), "the request to be queued")
    ctl("cancel", "fixfeed:c")
    assert redis.wait_for_stored("c", 2)[1]["status"] == "FIX_CANCELLED"
    stored = map(json.loads, ctl("messages", "--json").splitlines())
    assert {it["id"]: it["status"] for it in stored} == {
        "fixfeed:invalid": "FIX_SEND_ERROR",
        "fixfeed:c": "FIX_CANCELLED",
    }
    unstarted.log_on()
    unstarted.venue.ping()


def test_a_prefix_keeps_a_gateway_to_itself(redis: RedisServer, unstarted: Site) -> None:
    unstarted.start("--redis.prefix", "fx")
    unstarted.log_on()
    replies = Subscriber(redis, "fx:response:c")
    redis.client.publish("fx:request", json.dumps({"cid": "c", "message": ask("q")}))
    unstarted.venue.expect("R")
    unstarted.venue.send("S", quote("q"))
    assert replies.next()["cid"] == "c"
    assert all(key.startswith("fx:") for key in redis.client.keys("*"))
    assert redis.client.pubsub_channels() == ["fx:request"]


def test_requests_and_listening_outlive_a_killed_handler(redis: RedisServer, site: Site) -> None:
    redis.add("before", ask("before"), listen_ms=LONG)
    seq = site.venue.expect("R")[34]
    site.venue.send("S", quote("before", "told"))
    redis.wait_for_stored("before", 2)
    # Journaled, but Redis takes no writes.
    redis.client.config_set("min-replicas-to-write", 1)
    site.venue.send("S", quote("before", "untold"))
    site.venue.ping()
    site.handler.kill()
    redis.client.config_set("min-replicas-to-write", 0)

    redis.add("before", ask("retried"))
    redis.add("stale", ask("stale"), ttl_ms=1)
    redis.add("during", ask("during"), ttl_ms=LONG)
    site.start()
    site.log_on()
    assert site.venue.expect("R")[131] == "during"
    site.venue.send("3", f"45={seq}")
    replies = redis.wait_for_stored("before", 4)[1:]
    assert [fields(it).get(117) for it in replies] == ["told", "untold", None]
    assert redis.statuses("stale") == ["FIX_QUEUED", "FIX_EXPIRED"]
    redis.wait_for_stream()
    site.venue.ping()


def test_a_restart_takes_up_what_was_claimed_together_but_not_what_was_then_refused(
    redis: RedisServer, unstarted: Site
) -> None:
    cids = ["first", "second", "third"]
    for cid in cids:
        redis.add(cid, ask(cid), ttl_ms=LONG)
    unstarted.start("--limit.queue", "2")
    assert "--limit.queue" in redis.wait_for_stored("third", 2)[1]["error"]
    unstarted.handler.kill()
    unstarted.start()
    unstarted.log_on()
    redis.add("last", ask("last"), ttl_ms=LONG)
    sent = [unstarted.venue.expect("R")[131] for _ in range(3)]
    assert sent == ["first", "second", "last"]
    for cid in sent:
        unstarted.venue.send("S", quote(cid))
        assert redis.wait_for_stored(cid, 2)[1]["status"] == "FIX_RECEIVED"
    assert redis.statuses("third") == ["FIX_QUEUED", "FIX_SEND_ERROR"]


class Relay:
    """Stands between a handler and Redis, and swallows the answer to the first claim."""

    def __init__(self, stack: ExitStack, redis: RedisServer) -> None:
        self.stack, self.redis_port = stack, redis.port
        self.listener = stack.enter_context(listen())
        self.url = redis.url.replace(str(redis.port), str(self.listener.getsockname()[1]))
        self.deafened: socket.socket | None = None
        Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                near = self.stack.enter_context(self.listener.accept()[0])
                far = self.stack.enter_context(
                    socket.create_connection((LOOPBACK, self.redis_port))
                )
                for ends in [(near, far), (far, near)]:
                    Thread(target=self.copy, args=ends, daemon=True).start()

    def see(self, source: socket.socket, data: bytes) -> None:
        if b"\r\nclaim\r\n" in data and not self.deafened:
            self.deafened = source

    def copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                self.see(source, data)
                if sink is not self.deafened:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("fault", ["handler killed", "connection cut"])
def test_a_claim_whose_answer_is_lost_is_sent_once(
    stack: ExitStack, tmp_path: Path, redis: RedisServer, fault: str
) -> None:
    relay = Relay(stack, redis)
    site = Site(stack, tmp_path / "site", relay.url)
    site.start()
    site.log_on()
    redis.publish("c", ask("{id}"), ttl_ms=LONG)
    [request] = redis.wait_for_stored("c", 1)
    if fault == "handler killed":
        site.handler.kill()
        site.start()
        site.log_on()
    else:
        assert relay.deafened
        relay.deafened.shutdown(socket.SHUT_RDWR)
    identifier = site.venue.expect("R")[131]
    assert identifier == fields(request)[131]
    site.venue.send("S", quote(identifier))
    redis.wait_for_stored("c", 2)
    site.venue.ping()
    assert redis.statuses("c") == ["FIX_QUEUED", "FIX_RECEIVED"]


class StoppedGateway(Relay):
    """Takes a new entry under the handler's name, just after that has read its pending ones."""

    def __init__(self, stack: ExitStack, redis: RedisServer) -> None:
        self.client, self.taken = redis.client, None
        super().__init__(stack, redis)

    def see(self, source: socket.socket, data: bytes) -> None:
        if b"\r\n>\r\n" in data and not self.taken:
            stream = "fixfeed:requests"
            [name] = (group["name"] for group in self.client.xinfo_groups(stream))
            request = json.dumps({"cid": "c", "message": ask("stranded"), "ttl_ms": LONG})
            self.client.xadd(stream, {"request": request})
            self.taken = self.client.xreadgroup(name, name, {stream: ">"})


def test_an_entry_that_a_stopped_gateway_read_last_is_still_sent(
    stack: ExitStack, tmp_path: Path, redis: RedisServer
) -> None:
    relay = StoppedGateway(stack, redis)
    site = Site(stack, tmp_path / "site", relay.url)
    site.start()
    site.log_on()
    assert site.venue.expect("R")[131] == "stranded"
    assert relay.taken


def drain(site: Site) -> list[str]:
    """The identifiers of all that the venue has been sent."""
    site.venue.send("1", "112=drained")
    identifiers = []
    while (message := site.venue.receive())[35] == "R":
        identifiers.append(message[131])
    return identifiers


def test_two_handlers_of_one_session_send_each_cid_once(
    stack: ExitStack, tmp_path: Path, redis: RedisServer, site: Site
) -> None:
    twin = Site(stack, tmp_path / "twin", redis.url)
    twin.start()
    twin.log_on()
    cids = [f"c{number}" for number in range(100)]
    for cid in cids:
        redis.publish(cid, ask(cid), ttl_ms=LONG)
        redis.add(cid, ask(cid), ttl_ms=LONG)
        redis.publish(cid, ask(cid), ttl_ms=LONG)
    redis.add("bad", "35=R")
    redis.wait_for_stream()
    sent: list[str] = []

    def have_all_gone() -> bool:
        sent.extend(drain(site) + drain(twin))
        return len(sent) >= len(cids)

    redis.wait_for(have_all_gone, "every request")
    assert sorted(sent + drain(site) + drain(twin)) == sorted(cids)
    assert redis.statuses("bad") == ["FIX_SEND_ERROR"]


def test_a_request_goes_to_the_handler_that_has_its_session_even_while_that_is_down(
    stack: ExitStack, tmp_path: Path, redis: RedisServer, site: Site
) -> None:
    other = Site(stack, tmp_path / "other", redis.url, venue="OTHER")
    other.start()
    redis.wait_for(lambda: redis.client.exists("fixfeed:session:OTHER"), "its announcement")
    other.handler.stop()
    redis.add("theirs", ask("theirs"), session="OTHER", ttl_ms=LONG)
    redis.add("ours", ask("ours"), session="VENUE", ttl_ms=LONG)
    assert site.venue.expect("R")[131] == "ours"
    assert redis.stored("theirs") == []
    other.start()
    other.log_on()
    assert other.venue.expect("R")[131] == "theirs"
    redis.wait_for_stream()
    assert drain(site) + drain(other) == []
    assert redis.statuses("ours") == redis.statuses("theirs") == ["FIX_QUEUED"]


def test_a_request_that_came_before_its_handler_is_sent_when_it_is_tried_again(
    stack: ExitStack, tmp_path: Path, redis: RedisServer, site: Site
) -> None:
    redis.add("c", ask("early"), session="OTHER", ttl_ms=LONG)
    assert "no session is named" in redis.wait_for_stored("c", 1)[0]["error"]
    site.handler.stop()
    redis.add("c", ask("again"), session="OTHER", ttl_ms=LONG)
    other = Site(stack, tmp_path / "other", redis.url, venue="OTHER")
    other.start()
    other.log_on()
    assert other.venue.expect("R")[131] == "again"


def test_a_standby_leaves_requests_to_the_handler_that_is_logged_on(
    stack: ExitStack, tmp_path: Path, redis: RedisServer, site: Site
) -> None:
    [logged_on] = redis.client.xinfo_groups("fixfeed:requests")
    Site(stack, tmp_path / "standby", redis.url).start()
    cids = (f"c{number}" for number in count())

    def is_sent(cid: str) -> bool:
        published = time.monotonic()
        redis.publish(cid, ask(cid))
        claimer = redis.wait_for(lambda: redis.client.get(f"fixfeed:claim:{cid}"), "a claim")
        if claimer != logged_on["name"]:
            # The standby rightly takes what a stalled handler leaves for this long.
            assert time.monotonic() - published >= 0.25
            return False
        assert site.venue.expect("R")[131] == cid
        return True

    redis.wait_for(lambda: all(is_sent(next(cids)) for _ in range(20)), "twenty in a row")


def test_losing_redis_disturbs_no_session_and_loses_no_reply(
    stack: ExitStack, tmp_path: Path, redis: RedisServer, site: Site
) -> None:
    redis.publish("c", ask("q"), listen_ms=LONG)
    site.venue.expect("R")
    redis.child.send_signal(signal.SIGSTOP)
    site.venue.send("S", quote("q", "hung"))
    site.venue.send("8", handler.fill("while-hung"))
    site.handler.wait_for_order("while-hung")
    redis.kill()
    site.venue.send("S", quote("q", "gone"))
    site.venue.ping()

    empty = stack.enter_context(RedisServer(tmp_path, redis.port))
    site.wait_for_redis(times=2)
    assert [fields(it)[117] for it in empty.wait_for_stored("c", 2)] == ["hung", "gone"]
    empty.add("c", ask("retried"))
    empty.add("streamed", ask("streamed"))
    assert site.venue.expect("R")[131] == "streamed"
    empty.publish("published", ask("published"))
    assert site.venue.expect("R")[131] == "published"
    empty.kill()
    site.handler.stop()
    assert not site.handler.files_holding(PASSWORD)


@pytest.mark.parametrize("option", ["--requirepass other", "--rename-command AUTH ELSE"])
def test_a_refused_password_is_reported_without_being_quoted(
    stack: ExitStack, tmp_path: Path, option: str
) -> None:
    redis = stack.enter_context(RedisServer(tmp_path, None, *option.split()))
    site = Site(stack, tmp_path / "site", redis.url)
    site.launch("--logging.level", "trace")
    site.log_on()
    site.handler.wait_for_log("it is tried again")
    assert f"Redis at {LOOPBACK}:{redis.port}" in site.handler.output()
    site.handler.stop()
    assert not site.handler.files_holding("canary")


def test_the_example_client_gets_a_quote_from_the_simulated_venue(
    stack: ExitStack, tmp_path: Path, redis: RedisServer, unstarted: Site
) -> None:
    unstarted.start()
    folder = tmp_path / "venue"
    names = {"SenderCompID": "VENUE", "TargetCompID": "FEED"}
    handler.write_session(folder, handler.endpoint("initiator", unstarted.port) | names)
    arguments = ["sim", "--app=venue", "--rate=100", "--fix.session.file=session.cfg"]
    stack.enter_context(Handler(folder, arguments))
    unstarted.handler.wait_for(unstarted.handler.rows, "the venue's stream")
    example = Path(__file__).parents[2] / "examples" / "redis_quote.py"
    url = redis.url.replace(PASSWORD, escaped(PASSWORD, safe=""))
    printed = subprocess.check_output([sys.executable, example, url, "GBP/USD"], timeout=DEADLINE)
    symbol, _, bid, _, offer = printed.decode().split()
    assert symbol == "GBP/USD" and 0 < float(bid) < float(offer)
