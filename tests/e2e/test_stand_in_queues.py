"""The stand-in's streams show a missing wait, and keep the vendors' rules for events and peers."""

import ctypes

import numpy as np
import pytest
from stand_in_client import run_on_probes


@pytest.fixture
def run(cria):
    return lambda *arguments, **controls: run_on_probes(cria, "sm_90", *arguments, **controls)[0]


def hand_over(driver, waits_for_input, waits_for_reader):
    """Device 0 writes 1 and then 2 to the same place, and device 1 is to read the 1."""
    numbers, got = driver.pinned(2), driver.pinned(1)
    numbers[:] = 1, 2
    writer, place = driver.stream, driver.make("cuMemAlloc_v2", 4)
    written = driver.make("cuEventCreate", 2)
    driver.copy(place, numbers.ctypes.data, 4)
    driver.must("cuEventRecord", written, writer)

    driver.open(1)
    reader, taken = driver.stream, driver.make("cuEventCreate", 2)
    if waits_for_input:
        driver.must("cuStreamWaitEvent", reader, written, 0)
    driver.copy(got.ctypes.data, place, 4)
    driver.must("cuEventRecord", taken, reader)

    driver.must("cuCtxSetCurrent", driver.make("cuDevicePrimaryCtxRetain", 0))
    if waits_for_reader:
        driver.must("cuStreamWaitEvent", writer, taken, 0)
    driver.must("cuMemcpyAsync", place, numbers.ctypes.data + 4, 4, writer)
    driver.must("cuEventRecord", written, writer)  # The reader keeps to the first recording.
    driver.must("cuEventSynchronize", taken)
    return int(got[0])


def test_a_missing_wait_for_an_input_shows(run):
    assert run(hand_over, True, False) == 1
    assert run(hand_over, False, False) == 0xFFFFFFFF
    assert run(hand_over, False, True, order="eager") == 1


def test_a_buffer_that_is_overwritten_too_early_shows(run):
    seed = next(seed for seed in range(1, 20) if run(hand_over, True, False, order=seed) == 2)
    assert run(hand_over, True, True, order=seed) == 1


def poll_on_another_thread(driver):
    import threading

    context, event = driver.make("cuDevicePrimaryCtxRetain", 0), driver.make("cuEventCreate", 2)
    own, got = np.ones(1, np.uint32), driver.pinned(1)
    driver.must("cuMemHostRegister_v2", own.ctypes.data, 4, 1)
    driver.copy(got.ctypes.data, own.ctypes.data, 4)
    driver.must("cuEventRecord", event, driver.stream)
    own[0], codes = 2, [driver("cuMemHostUnregister", own.ctypes.data)]

    def poll():
        driver.must("cuCtxSetCurrent", context)
        codes.extend(driver("cuEventQuery", event) for _ in range(3))

    (thread := threading.Thread(target=poll)).start()
    thread.join()
    return int(got[0]), [*codes, driver("cuMemHostUnregister", own.ctypes.data)]


def test_pinned_memory_is_read_late_and_polling_ends(run):
    assert run(poll_on_another_thread) == (2, [401, 600, 600, 0, 0])


def break_rules(driver):
    import mmap

    out = ctypes.byref(ctypes.c_uint64())
    first, event = driver.make("cuDevicePrimaryCtxRetain", 0), driver.make("cuEventCreate", 2)
    driver.must("cuEventRecord", event, driver.stream)
    read_only = np.frombuffer(mmap.mmap(-1, 4096, prot=mmap.PROT_READ), np.uint8)
    own = np.zeros(8192, np.uint8)
    driver.open(2)
    codes = {
        "another's event": driver("cuEventRecord", event, driver.stream),
        "untimed": driver("cuEventElapsedTime", out, event, event),
        "read-only": driver("cuMemHostRegister_v2", read_only.ctypes.data, 4096, 1),
        "too much": driver("cuMemHostRegister_v2", own.ctypes.data, 8192, 1),
        "pinned twice": [driver("cuMemHostRegister_v2", own.ctypes.data, 8, 1) for _ in range(2)],
        "peer twice": [driver("cuCtxEnablePeerAccess", first, 0) for _ in range(2)],
        "memory": [driver.make("cuDeviceTotalMem_v2", device) for device in range(3)],
    }
    driver.must("cuStreamBeginCapture_v2", driver.stream, 1)
    return codes | {"in a capture": driver("cuStreamWaitEvent", driver.stream, event, 0)}


@pytest.mark.parametrize("peers", [0, 1])
def test_the_rules_for_events_pins_and_peers_hold(run, peers):
    """The codes are cuda.h's."""
    assert run(break_rules, devices=3, memory="1000,2000", pinnable=4096, peers=peers) == {
        **{"another's event": 400, "untimed": 400, "in a capture": 900},
        **{"read-only": 1, "too much": 2, "pinned twice": [0, 712]},
        **{"peer twice": [0, 704] if peers else [217, 217], "memory": [1000, 2000, 2000]},
    }
