"""A redrive never puts a key's older record after its newer one."""

from support.letters import INVALID, Desk


def test_a_letter_waits_behind_an_earlier_open_one_of_its_key_whatever_the_cause(desk):
    desk.failed("k", "CREATED", INVALID)
    desk.failed("k", "PAID")
    desk.failed("other", "SHIPPED")
    ran = desk.run("redrive", "--cause", "downstream", "--execute")
    assert (ran.code, "held 1" in ran.out, "--order none" in ran.out) == (0, True, True)
    assert desk.json("redrive", "--from", 1)["held_by"] == {"behind": 1}
    assert desk.json("redrive", "--from", 1, "--order", "none")["redriven"] == 1
    desk.redrive()
    assert desk.values_sent() == [b"SHIPPED", b"CREATED", b"PAID"]


def test_a_late_paid_does_not_undo_cancelled(desk):
    desk.failed("k", "PAID")
    desk.consumed("k", "CANCELLED")
    desk.failed("k", "REFUNDED")
    ran = desk.run("redrive", "--execute")
    assert (ran.code, "--superseded send" in ran.out, desk.sent()) == (0, True, [])
    assert desk.json("redrive")["held_by"] == {"superseded": 1, "behind": 1}
    assert desk.json("redrive", "--superseded", "send")["redriven"] == 2

    assert desk.json("discard", "--superseded", "--reason", "late", "--execute")["discarded"] == 1
    desk.redrive()
    assert desk.values_sent() == [b"REFUNDED"]


def test_a_later_letter_supersedes_once_it_has_been_redriven(desk):
    desk.failed("k", "PAID", INVALID)
    desk.failed("k", "CANCELLED")
    desk.redrive("--cause", "downstream", "--order", "none")
    assert desk.redrive()["held_by"] == {"superseded": 1}


def test_records_with_no_key_have_no_order(desk):
    desk.failed(None, "first", INVALID)
    desk.failed(None, "second")
    desk.consumed(None, "third")
    assert desk.redrive("--cause", "downstream")["redriven"] == 1


def test_a_colleague_with_another_workspace_does_not_send_it_again(kafka, tmp_path):
    desk = Desk(kafka, tmp_path / "one")
    desk.failed("k", "PAID")
    desk.failed(None, "no key")
    desk.redrive()
    desk.access[-1] = tmp_path / "other"
    assert desk.redrive()["held_by"] == {"superseded": 2}
