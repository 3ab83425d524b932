"""Threads, and Ctrl-C."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

import regraft
from regraft.ast.text import parsing
from regraft.rewrite import passes
from tests.cases import case
from tools.core import ROOT


@pytest.fixture
def threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(6) as pool:
        yield pool
    sys.setswitchinterval(interval)


def test_threads_rewrite_one_tree_with_one_strategy(threads):
    def work(node):
        return regraft.parse(regraft.to_text(passes.optimize(passes.simplify(node))))

    path = case("fedavg_functional").path
    assert set(threads.map(work, [regraft.load(path)] * 12)) == {work(regraft.load(path))}


def test_threads_that_parse_first_build_one_parser(threads):
    parsing._built_parser.cache_clear()
    assert set(threads.map(regraft.parse, ["<1>"] * 6)) == {regraft.parse("<1>")}
    assert parsing._built_parser.cache_info().misses == 1


def test_threads_call_one_computation_from_its_first_call_on(threads):
    recorded = case("speed_fedavg_linear")
    computation, run = regraft.lower(recorded.node), recorded.runs[0]
    for result in threads.map(lambda _: computation(*run.arguments), range(12)):
        recorded.assert_matches(result, run.result)


def test_threads_trace_at_once(threads):
    add = regraft.tf_computation(lambda a, b: a + b)

    def traced(number):
        return regraft.federated_computation(lambda x: add(x, number), tf.int32)(1)

    assert list(threads.map(traced, range(12))) == list(range(1, 13))


ENDLESS = """
import regraft
from tests.terms import doubled, lit

def endless(node):
    tree = doubled(200, lit(1))
    answers = {part: (part, False) for part in regraft.rewrite.walk(tree)}
    print("started", flush=True)
    # The callback is not Python, so only the traversal itself can notice the signal.
    return regraft.transform_postorder(tree, answers.get)
"""


def interrupted(folder, *arguments):
    """The status of a command that is sent Ctrl-C soon after it prints that it has started."""
    start = (
        "import signal, sys, regraft.cli; signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"sys.path.append({str(folder)!r}); regraft.cli.main()"
    )
    command = [sys.executable, "-c", start, *arguments]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline() == "started\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            status = process.wait(60)
            assert "Traceback" not in process.stderr.read()
            return status
        finally:
            process.kill()


def test_ctrl_c_stops_the_core_and_leaves_the_output_as_it_was(tmp_path):
    (tmp_path / "own.py").write_text(ENDLESS)
    file = tmp_path / "one.rg"
    file.write_text("1")
    assert interrupted(tmp_path, "opt", file, "--passes", "own:endless", "-o", file) == 130
    assert file.read_text() == "1"


def test_ctrl_c_stops_a_graph_that_never_ends(tmp_path, monkeypatch):
    @regraft.tf_computation(tf.int32)
    def spin(x):
        tf.print("started")
        return tf.while_loop(lambda x: x > 0, lambda x: (x * x,), (x,))[0]

    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    regraft.save(spin.node, tmp_path / "spin.pb")
    assert interrupted(tmp_path, "run", tmp_path / "spin.pb", "--arg", "1") == -signal.SIGINT
