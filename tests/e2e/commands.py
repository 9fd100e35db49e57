"""Reads the trace of tests/stand_in/vulkan, and judges its barriers by Vulkan's rules.

A line is a device's number and one of these. The host's calls:

    submit NUMBER QUEUE, and wait NUMBER when it learns that a submission is done
    allocate, import, map and free ADDRESS BYTES; compile NAME CONSTANTS...

and, when a submission runs, which is as late as it can:

    run NUMBER, then follow NUMBER STAGES for each that it waits for
    recording NUMBER, which a replay repeats
    dispatch NAME X Y Z, copy BYTES and fill BYTES, each with its read and write ADDRESS BYTES
    barrier STAGES ACCESS STAGES ACCESS, of what is before it and then of what is after

A dispatch has its ranges only under `watch`. They are the bytes that its threads really used.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

SHADER, TRANSFER, HOST = 0x800, 0x1000, 0x4000
READS = {SHADER: 0x20, TRANSFER: 0x800, HOST: 0x2000}
WRITES = {SHADER: 0x40, TRANSFER: 0x1000, HOST: 0x4000}
TOP, BOTTOM, ALL_STAGES, ANY_READ, ANY_WRITE = 1, 0x2000, 0x10000, 0x8000, 0x10000


@dataclass(eq=False)
class Event:
    device: int
    kind: str
    name: str
    numbers: list[int]
    ranges: dict = field(default_factory=lambda: {"read": [], "write": []})

    def __repr__(self):
        return " ".join(filter(None, (self.kind, self.name, *map(str, self.numbers))))


def read_events(path):
    events = []
    for line in Path(path).read_text().splitlines():
        device, kind, *rest = line.split()
        name = rest.pop(0) if kind in ("dispatch", "compile") else ""
        numbers = [*map(int, rest)]
        if kind in ("read", "write"):
            events[-1].ranges[kind].append((numbers[0], sum(numbers)))
        else:
            events.append(Event(int(device), kind, name, numbers))
    return events


def runs_of(events):
    """The events of each submission, in the order in which they ran."""
    runs = []
    for event in events:
        if event.kind == "run":
            runs.append([])
        elif event.kind in ("follow", "recording", "dispatch", "copy", "fill", "barrier"):
            runs[-1].append(event)
    return runs


def overlap(ours, theirs):
    """The first address in both lists of rising ranges, or None."""
    i = j = 0
    while i < len(ours) and j < len(theirs):
        if ours[i][1] <= theirs[j][0]:
            i += 1
        elif theirs[j][1] <= ours[i][0]:
            j += 1
        else:
            return max(ours[i][0], theirs[j][0])
    return None


class Clock(dict):
    """For each queue and stage, how many of its commands."""

    def learn(self, other):
        for source, count in other.items():
            self[source] = max(self.get(source, 0), count)


class Queue:
    """What each stage's next command is sure of: which have ended, and whose writes it sees."""

    def __init__(self):
        self.commands = {SHADER: [], TRANSFER: []}
        self.ended, self.seen = ({stage: Clock() for stage in READS} for _ in range(2))

    def learn(self, clock, stages):
        for stage in self.commands:
            if stages & (stage | ALL_STAGES | TOP):
                self.ended[stage].learn(clock)
                self.seen[stage].learn(clock)

    def barrier(self, before, written, after, wanted):
        ended, available = Clock(), Clock()
        for stage, commands in self.commands.items():
            if before & (stage | ALL_STAGES | BOTTOM):
                ended.learn(self.ended[stage] | {(self, stage): len(commands)})
                available.learn(self.seen[stage])
            if before & (stage | ALL_STAGES) and written & (WRITES[stage] | ANY_WRITE):
                available[self, stage] = len(commands)
        for stage in READS:
            if not after & (stage if stage == HOST else stage | ALL_STAGES):
                continue
            self.ended[stage].learn(ended)
            if wanted & (READS[stage] | ANY_READ) and (
                stage == HOST or wanted & (WRITES[stage] | ANY_WRITE)
            ):
                self.seen[stage].learn(available)

    def signal(self):
        clock = Clock({(self, stage): len(commands) for stage, commands in self.commands.items()})
        for stage in self.commands:
            clock.learn(self.ended[stage])
        return clock

    def hazards(self, command, stage, queues):
        for queue in queues:
            for theirs, commands in queue.commands.items():
                for sure, earlier, later in (
                    (self.seen, "write", "read"),
                    (self.seen, "write", "write"),
                    (self.ended, "read", "write"),
                ):
                    for other in commands[sure[stage].get((queue, theirs), 0) :]:
                        if at := overlap(other.ranges[earlier], command.ranges[later]):
                            yield f"{later} after {earlier} at {at:#x}: {command} after {other}"

    def hidden_from_host(self, mapped):
        return [
            command
            for stage, commands in self.commands.items()
            for command in commands[self.seen[HOST].get((self, stage), 0) :]
            if overlap(command.ranges["write"], mapped)
        ]


def hazards(events):
    """Yields a description of each use of memory that nothing orders after an earlier one."""
    queues, host, mapped = defaultdict(Queue), Clock(), []
    submitted, signals, hidden = {}, {}, {}
    queue = running = None
    for event in events:
        if running is not None and event.kind in ("run", "wait"):
            signals[running], hidden[running] = queue.signal(), queue.hidden_from_host(mapped)
            running = None
        if event.kind == "submit":
            submitted[event.numbers[0]] = queues[event.device, event.numbers[1]], Clock(host)
        elif event.kind == "run":
            queue, known = submitted[running := event.numbers[0]]
            queue.learn(known, ALL_STAGES)
        elif event.kind == "follow":
            queue.learn(signals[event.numbers[0]], event.numbers[1])
        elif event.kind == "wait":
            host.learn(signals[event.numbers[0]])
            for command in hidden.pop(event.numbers[0], ()):
                yield f"the host may not see what {command} wrote"
        elif event.kind in ("map", "import"):
            mapped = sorted([*mapped, (event.numbers[0], sum(event.numbers))])
        elif event.kind == "barrier":
            queue.barrier(*event.numbers)
        elif event.kind in ("dispatch", "copy", "fill"):
            stage = SHADER if event.kind == "dispatch" else TRANSFER
            yield from queue.hazards(event, stage, queues.values())
            queue.commands[stage].append(event)


def is_needed(barrier, events):
    return any(hazards(event for event in events if event is not barrier))
