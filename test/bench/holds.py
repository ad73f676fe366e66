"""Finds how long the library holds an ordinary scheduler of the broker, under each kind of load.

Run it as `python -m bench.holds`, with EMQX_HOME. It traces every call of a function that is not
dirty with the thread's CPU clock, which leaves out the time that other programs take.
"""

import re
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

from bench import generator
from bench.measure import EMQX_CONFIG, UNLIMITED, Driver
from bench.scene import EVENT, NOTE, Scene
from bench.workload import Traffic, Workload
from bench.workloads import WORKLOADS
from harness import package
from harness.emqx import Emqx
from harness.postgres import Postgres

RUNS = 1000
START = """
Collect = fun Collect(Began, Holds) ->
    receive
        {trace_ts, Pid, call, _, At} ->
            Collect(Began#{Pid => At}, Holds);
        {trace_ts, Pid, return_from, {_, Name, _}, _, At} ->
            Collect(Began, [{timer:now_diff(At, maps:get(Pid, Began)), Name} | Holds]);
        {report, To} ->
            To ! {holds, lists:sort(Holds)}
    end
end,
Tracer = spawn_opt(fun() -> Collect(#{}, []) end, [{message_queue_data, off_heap}]),
register(bench_holds, Tracer),
Ordinary = [screen, accept_small, acknowledge, notify, standing, permits, add_listener, health,
    definitions_changed, small_peer_message, publications, confirm, reply],
[1 = erlang:trace_pattern({emqx_agent_nif, Name, Arity}, [{'_', [], [{return_trace}]}], [local])
    || {Name, Arity} <- emqx_agent_nif:module_info(functions), lists:member(Name, Ordinary)],
erlang:trace(all, true, [call, arity, timestamp, cpu_timestamp, {tracer, Tracer}])."""
REPORT = """
bench_holds ! {report, self()},
receive {holds, Holds} ->
    {P99, _} = lists:nth(length(Holds) * 99 div 100, Holds),
    {length(Holds), P99, lists:last(Holds)}
end."""


def one_step(size: int) -> Workload:
    traffic = Traffic(payload=EVENT.replace(NOTE, NOTE * (size // len(NOTE))))
    title = f"One publish step of {size // 1000} kB"
    return replace(WORKLOADS["publish"], title=title, traffic=traffic)


def watch(workload: Workload) -> None:
    with ExitStack() as stack:
        url = stack.enter_context(generator.server(workload.routes))
        broker = Emqx(package.TARBALL, streams=workload.streams, config=EMQX_CONFIG)
        stack.enter_context(broker)
        workload.set_up(Scene(broker, url, cache(lambda: stack.enter_context(Postgres())), stack))
        broker.eval(START)
        unanswered, _ = workload.traffic.unanswered or (0, "")
        Driver(workload, broker).round(UNLIMITED, RUNS // (1 + unanswered))
        calls, p99, longest, name = re.findall(r"\w+", broker.eval(REPORT))
    print(f"| {workload.title} | {calls} | {p99} | {longest} | `{name}` |", flush=True)


def main() -> None:
    generator.build()
    print("| Work | Calls | p99, µs | Longest, µs | In |\n|---|---:|---:|---:|---|")
    names = ["qos1", "rejected", "key-value", "cap-message-request", "audited-model", "session"]
    # The largest payloads that a scheduler copies, on the way out and on the way in.
    for workload in [*(WORKLOADS[name] for name in names), one_step(8000), one_step(260_000)]:
        watch(workload)


if __name__ == "__main__":
    main()
