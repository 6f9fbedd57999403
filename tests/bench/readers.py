"""Each reader's CPU for a byte, against Chat's for the same answer: `python -m tests.bench.readers`."""

import sys
import time
import timeit

from holdgate.infra.demo.responses import ToolCall
from holdgate.proxy.wire import find_calls
from tests.support.clouds import CLOUD_SHAPES
from tests.support.provider import Shape

MOST = 2
WORDS = "The quick brown fox jumps over the lazy dog. "
ANSWERS = {
    "16 KB of text": ((), WORDS * 360),
    "one call of 16 KB": ((ToolCall("write_file", {"path": "a.txt", "content": WORDS * 360}),), "On it."),
    "a sentence and two calls": ((ToolCall("get_weather", {"city": "Paris", "days": 3}),) * 2, WORDS * 3),
}


def nanoseconds_a_byte(shape, calls, text):
    body = shape.reply(*calls, text=text).body
    assert len(find_calls(body, shape.wire).calls) == len(calls)
    number = max(200_000 // len(body), 1)
    timer = timeit.Timer(lambda: find_calls(body, shape.wire), timer=time.process_time)
    return min(timer.repeat(15, number)) / number / len(body) * 1e9


def main():
    missed = False
    print("answer", *CLOUD_SHAPES, sep="\t")
    for name, answer in ANSWERS.items():
        chat = {stream: nanoseconds_a_byte(Shape("chat", stream), *answer) for stream in (False, True)}
        ratios = [nanoseconds_a_byte(shape, *answer) / chat[shape.stream] for shape in CLOUD_SHAPES]
        print(
            f"{name} (Chat: {chat[False]:.1f} and {chat[True]:.1f} ns)",
            *(f"{each:.1f}" for each in ratios),
            sep="\t",
        )
        missed |= max(ratios) > MOST
    sys.exit(missed)


if __name__ == "__main__":
    main()
