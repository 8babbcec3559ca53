"""Serves `demo/Echo`, as the benchmarks' Rust worker does."""

import sys

import weir


@weir.component("demo/Echo")
async def echo(n: int) -> dict[str, int]:
    return {"n": n}


weir.Worker([echo], sys.argv[1:], slots=1024).run()
