"""Spin finds no fault in the models of the protocols, and one without any protective step."""

import functools
import shutil

import pytest
from verifier import MODELS, NAMES, Verifier, protections_of, scenarios_of

from support.needs import need

# For each barrier or other protective step of each model, a scenario that needs it.
NEEDED_BY = {
    "disk": {
        "file_before_log": "full_disk",
        "log_before_magic": "full_disk",
        "header": "commits",
        "log_grown": "commits",
        "records_before_file": "commits",
        "cover_before_file": "in_place",
        "file_before_new_salt": "commits",
        "file_before_end": "commits",
        "log_emptied": "commits",
        "log_before_survey": "commits",
        "file_repaired": "commits",
        "log_emptied_by_recovery": "commits",
        "repair_after_death": "deaths",
        "log_before_repair": "deaths",
    },
    "pmem": {
        "file_before_log": "holes",
        "log_before_magic": "holes",
        "header": "holes",
        "log_grown": "holes",
        "length_rule_set": "holes",
        "redo_before_file": "series",
        "series_in_file": "series",
        "series_retired": "lanes",
        "file_grown": "holes",
        "undo_before_file": "holes",
        "file_before_retiring": "hand_over",
        "undo_retired": "holes",
        "file_cut": "holes",
        "growth_taken_back": "lengths",
        "file_before_end": "holes",
        "log_emptied": "holes",
        "log_before_survey": "holes",
        "file_repaired": "holes",
        "log_emptied_by_recovery": "holes",
        "lines_taken_over": "turns",
        "series_taken_over": "turns",
        "repair_after_death": "deaths",
        "log_before_repair": "deaths",
    },
    "readers": {
        "pin_before_reading": "holds",
        "writer_takes_lock": "holds",
        "break_is_announced": "breaks",
        "opener_is_told": "breaks",
        "only_the_outcome": "deaths",
    },
    "groups": {
        "adopted_rosters_are_foreign": "pins",
        "decisions_flushed": "failures",
        "failure_is_remembered": "failures",
        "log_before_receipt": "side_by_side",
        "own_decision_synced": "failures",
        "parts_before_decision": "failures",
        "peer_read_from_device": "failures",
        "peer_synced": "failures",
        "receipt": "failures",
        "receipt_for_the_absent": "absence",
        "receipt_synced": "failures",
        "release_in_recovery": "failures",
        "release_of_foreign_rosters": "failures",
        "waiting_for_the_absent": "absence",
        "withdrawal": "failures",
    },
    "members": {
        "waiting_for_transaction": "transactions",
        "rollback_before_next_transaction": "transactions",
        "comparison_in_rollback": "transactions",
        "comparison_after_kill": "careless",
        "marks_of_the_dead": "two_mutexes",
        "rollback_before_unlock": "mutex",
        "clean_before_lock": "mutex",
        "comparison_before_clean": "careless",
        "clean_bit": "careless",
        "taint": "careless",
        "no_other_change": "no_lock",
        "no_rival_store": "two_mutexes",
    },
}

# Any other fault, such as an index out of range, is one of the model itself.
PROMISES = ["atomic", "durable", "recoverable", "whole", "kept", "rescued", "agreed"]
BROKEN_PROMISES = [f"assertion violated is_{promise}" for promise in PROMISES]


def for_each(values_of):
    return [(model, value) for model in NAMES for value in values_of(model)]


@pytest.fixture(scope="module")
def verifier_of(tmp_path_factory):
    need(shutil.which("spin"), "spin")
    return functools.cache(lambda model: Verifier(model, tmp_path_factory.mktemp(model)))


@pytest.mark.parametrize(("model", "scenario"), for_each(scenarios_of))
def test_no_state_breaks_a_promise(verifier_of, model, scenario):
    result = verifier_of(model).search(scenario)
    assert result.fault is None, result.trail
    assert result.is_complete
    assert result.states > 10_000  # A model that blocks early would have no fault either.


@pytest.mark.parametrize(("model", "step"), for_each(protections_of))
def test_a_promise_breaks_without(verifier_of, model, step):
    assert step in NEEDED_BY[model], "name a scenario that needs this step, or take it out"
    result = verifier_of(model).search(NEEDED_BY[model][step], without=step)
    assert result.fault in BROKEN_PROMISES
    assert f"{step} is left out" in result.trail


@pytest.mark.parametrize("model", NAMES)
def test_the_table_has_exactly_the_protective_steps_of(model):
    assert sorted(NEEDED_BY[model]) == protections_of(model)


def test_only_the_device_can_make_a_barrier_without_a_name():
    senders = [path.name for path in MODELS.rglob("*.pml") if "device!" in path.read_text()]
    assert senders == ["device.pml"]


def test_a_search_that_is_cut_short_does_not_pass_for_complete(verifier_of):
    result = verifier_of("disk").search("commits", options=["-m200"])
    assert result.fault is None
    assert not result.is_complete
