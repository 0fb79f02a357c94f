"""The pin chooser, on an invented index."""

import pytest

from envcheck.matrix import bounds, history
from envcheck.model.package import MODULE, NAME, Need, Package
from envcheck.planner import pins
from tests.support import snapshots as s


def release(version, date="2024-01-01", python="", wheels=(), **requires):
    return history.Release(version, date, python, requires, wheels, False)


INDEX = {
    "hub": [release("1.0", "2022-01-01"), release("1.1", "2023-01-01"), release("2.0"), release("2.1", "2024-06-01")],
    "app": [
        release("1.0", "2022-02-01", tok="<2"),
        release("2.0", "2023-02-01", tok=">=2"),
        release("3.0.0", "2024-07-01", tok=">=2"),
        release("3.0.1", "2024-08-01", tok=">=2"),
        release("4.0", "2025-01-01", tok=">=2", torch=">=2.6"),
    ],
    "quant": [release(f"0.{month}", f"2024-0{month}-01") for month in (1, 3, 6, 9)],
    "nlp": [release("0.1", "2019-01-01"), release("1.0", tok="<2"), release("2.0", "2025-01-01", tok=">=2")],
    "numpy": [release("1.9", "2023-01-01"), release("2.0", "2024-06-01")],
    "fast": [release(f"{at}.0", f"202{at}-04-01", wheels=("3.11",), numpy=">=1") for at in (3, 4, 5)],
    "old": [
        release("1.0", "2020-01-01"),
        release("2.0", "2021-02-01", rust="==1.1rc1"),
        release("3.0", "2021-03-01", rust="<2"),
        release("3.5", "2021-04-01", rust=">=1"),
        release("4.0", "2023-01-01", rust="<3"),
    ],
    "rust": [release("1.0", "2021-01-01", wheels=("3.8",)), release("2.0", "2022-12-01", wheels=("3.11",))],
    "tok": [release("1.0"), release("1.5"), release("2.0"), release("3.0")],
    "arr": [
        release("1.0", wheels=("3.11",)),
        release("1.1", wheels=("3.9",)),
        release("1.2", python=">=3.12", wheels=("3.11",)),
        release("2.0", wheels=("3.11",)),
    ],
}
MINED = {("picky", "1.0"): "hub !=1.1", ("app", "3.0.1"): "arr >=2", ("quant", "0.9"): "hub >=2.1"}


@pytest.fixture(autouse=True)
def index(monkeypatch):
    def of(name, version, python=""):
        needs = MINED.get((name, version), "").split()
        return [bounds.Bound(name, needs[0], "x", needs[1], "error", "", True, True, (), (), "", "")] if needs else []

    monkeypatch.setattr(history, "releases", lambda name, python="": tuple(INDEX.get(name, ())))
    monkeypatch.setattr(bounds, "of", of)


def installed(text, *more):
    packages = (Package(*word.split("==")) for word in text.split())
    return s.snapshot(s.NO_GPU, s.torch("2.5.1", "12.4"), *packages, *more, python="3.11.7")


def shown(chosen):
    return chosen and " ".join(pin.requirement for pin in chosen)


@pytest.mark.parametrize(
    ("present", "wanted", "expected"),
    [
        ("hub==2.1", {"hub": "<2"}, "hub==1.1"),
        ("hub==1.0", {"hub": "<2"}, ()),
        ("", {"hub": "<2.1"}, "hub==2.0"),
        ("hub==2.1 picky==1.0", {"hub": "<2"}, "hub==1.0"),  # not into another mined bound
        ("app==2.0 tok==3.0", {"app": "<2"}, "app==1.0 tok==1.5"),  # what must move along
        ("app==2.0 tok==3.0", {"app": ">2"}, "app==3.0.1"),  # the last patch of the nearest series
        ("app==2.0 tok==3.0 arr==1.0", {"app": ">2"}, "app==3.0.0"),  # unless that would move another
        ("nlp==2.0 tok==3.0", {"nlp": "<2"}, "nlp==1.0 tok==1.5"),  # but never years further for that
        ("fast==5.0 numpy==2.0", {"fast": "<5"}, "fast==4.0"),
        ("fast==5.0 numpy==2.0", {"fast": "<4"}, "fast==3.0 numpy==1.9"),  # it was compiled for NumPy 1
        ("app==2.0 tok==3.0", {"app": ">=4"}, None),  # torch stays
        ("arr==2.0", {"arr": "<2"}, "arr==1.0"),  # a wheel for this Python
        ("old==1.0", {"old": ">1"}, "old==4.0"),  # and for what it brings along
        ("rare==3.0", {"rare": "<2"}, "rare<2"),
        ("", {"torch": ">=2.6"}, None),
    ],
)
def test_the_least_change(present, wanted, expected):
    assert shown(pins.choose(installed(present), wanted)) == expected


def test_what_is_kept_does_not_move():
    assert pins.choose(installed("app==2.0 tok==3.0"), {"app": "<2"}, keep=["tok"]) is None


def test_a_need_that_no_pin_can_meet_does_not_hold_up_another():
    rare = Package("rare", "1.0", needs=(Need(NAME, "torch", "<1", "torch.gone"),))
    assert list(map(shown, pins.options(installed("hub==2.1", rare), "rare", "hub", "<2"))) == ["hub==1.1"]


def test_a_kept_package_gets_what_else_it_lacks():
    rare = Package("rare", "1.0", needs=(Need(MODULE, "tok", "<3", "tok"),))
    assert shown(pins.choose(installed("hub==2.1", rare), {"hub": "<2"}, keep=["rare"])) == "hub==1.1 tok==2.0"


def test_an_unknown_package_whose_bound_is_in_the_way_is_left_to_the_installer():
    rare = Package("rare", "3.0", requires=("hub>=2", "tok<1; python_version < '3.9'", "arr<1; extra == 'x'"))
    assert shown(pins.choose(installed("hub==2.1 tok==3.0", rare), {"hub": "<2"})) == "hub==1.1 rare<3.0"
    assert shown(pins.choose(installed("hub==2.1 tok==3.0", rare), {"tok": "<3"})) == "tok==2.0"


def test_a_bound_that_was_broken_before_does_not_stand_in_the_way():
    rare = Package("rare", "3.0", requires=("hub>=9",))
    assert shown(pins.choose(installed("hub==2.1", rare), {"hub": "<2"})) == "hub==1.1"


def test_either_side_may_move_and_going_back_comes_first():
    ways = pins.options(installed("app==2.0 tok==3.0 hub==2.1"), "app", "hub", "<2")
    assert list(map(shown, ways)) == ["hub==1.1", "app==3.0.1"]
    ways = pins.options(installed("app==3.0.0 tok==3.0 hub==1.1"), "app", "hub", ">=2")
    assert list(map(shown, ways)) == ["app==2.0", "hub==2.0"]


def test_a_holder_goes_back_to_the_time_of_a_provider_that_lacks_a_name():
    assert shown(pins.options(installed("quant==0.9 hub==2.0"), "quant", "hub", ">=2.1")[0]) == "quant==0.3"
    user = Package("rare", "1.0", local=True, requires=("quant>=0.5",))
    assert shown(pins.options(installed("quant==0.9 hub==2.0", user), "quant", "hub", ">=2.1")[0]) == "quant==0.6"


def test_a_holder_that_moves_escapes_all_that_its_files_showed():
    needs = (Need(MODULE, "absent", "", "absent"), Need(NAME, "hub", "<2", "hub.gone"))
    facts = installed("tok==2.0", Package("hub", "2.1", local=True), Package("app", "2.0", needs=needs))
    (chosen,) = pins.options(facts, "app", "absent", "")
    assert [pin.requirement for pin in chosen] == ["app==3.0.1"]


def test_a_range_with_two_ends_counts_by_the_one_that_is_broken(monkeypatch):
    monkeypatch.setitem(MINED, ("app", "2.0"), "hub <2")
    ways = pins.options(installed("app==2.0 hub==2.1 tok==2.0"), "app", "hub", ">=1.0,<2")
    assert sorted(map(shown, ways)) == ["app==3.0.1", "hub==1.1"]
