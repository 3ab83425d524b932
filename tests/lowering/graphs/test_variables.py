import numpy as np
import pytest
import tensorflow as tf

from tests.lowering.graphs.helpers import (
    FLOAT,
    INT,
    assert_runs_as_in_tff,
    cases,
    ops_of,
    payload_of,
    traced,
)

MATRIX = np.arange(1, 13, dtype=np.float32).reshape(4, 3)


def initializer_reads_the_argument(x):
    total = tf.Variable(x * 2)
    return tf.function(lambda: total.assign_add(x) + total.assign_sub(1.0))()


def unreachable_assignment(x):
    total = tf.Variable(1.0)
    total.assign_add(x)
    return total + x


def initializer_reads_another_variable(x):
    first = tf.Variable(x)
    with tf.control_dependencies([first.initializer]):
        tripled = first.read_value() * 3.0
    return tf.Variable(tripled) + first


def branch_assigns(x):
    total = tf.Variable(1.0)

    @tf.function
    def run():
        if x > 0:
            total.assign_add(x)
        if x < 0:
            total.assign(100.0)
        tf.switch_case(
            tf.cast(x, tf.int32), [lambda: total.assign(0.0), lambda: total.assign_add(5.0)]
        )
        return total.read_value()

    return run()


def loops_assign(x):
    total, limit = tf.Variable(0.0), tf.Variable(40.0)

    @tf.function
    def run():
        while total < limit:
            for step in tf.range(3.0):
                total.assign_add(x * step)
        return total.read_value()

    return run()


def variable_grows(x):
    items = tf.Variable([0.0], shape=[None])

    @tf.function
    def run():
        for _ in tf.range(x):
            items.assign(tf.concat([items, tf.cast(tf.shape(items), tf.float32)], 0))
        return items.read_value()

    return run()


def scatters(x):
    table = tf.Variable(MATRIX)

    @tf.function
    def run():
        rows = tf.IndexedSlices(tf.fill([3, 3], x), tf.constant([2, 0, 2]))
        table.scatter_add(rows)
        table.scatter_max(tf.IndexedSlices(rows.values * 2, rows.indices))
        tf.raw_ops.ResourceScatterSub(resource=table.handle, indices=[[1], [3]], updates=x)
        tf.raw_ops.ResourceScatterUpdate(resource=table.handle, indices=1, updates=[x, 0.0, x])
        table.scatter_nd_add([[0, 1], [0, 1]], [x, x])
        table[3, 1:].assign([x, -x])
        batched = tf.gather(table, [[0], [1], [2], [0]], batch_dims=1)
        return table.read_value(), table.sparse_read([3, 1]), table.gather_nd([[2, 2]]), batched

    return run()


def recurrent_gradient(x):
    kernel, embedding = tf.Variable(MATRIX[:3] / 20), tf.Variable(MATRIX / 10)

    @tf.function
    def forward():
        state, outputs = tf.ones([1, 3]), tf.TensorArray(tf.float32, 3)
        for time in tf.range(3):
            state = tf.tanh(state @ kernel * x + tf.gather(embedding, [time]))
            if time > 0:
                state = state @ kernel
            outputs = outputs.write(time, state)
        return tf.reduce_sum(outputs.stack())

    @tf.function
    def run():
        with tf.GradientTape() as tape:
            loss = forward()
        return [tf.convert_to_tensor(each) for each in tape.gradient(loss, [kernel, embedding])]

    return run()


def compiled_call_assigns(x):
    total = tf.Variable(1.0)
    add = tf.function(
        lambda: total.assign_add(x * tf.random.stateless_normal([], [1, tf.cast(total, tf.int32)])),
        jit_compile=True,
    )
    return tf.function(lambda: add() + total)()


AS_VALUES = [
    initializer_reads_the_argument,
    unreachable_assignment,
    initializer_reads_another_variable,
    branch_assigns,
    loops_assign,
    variable_grows,
    scatters,
    recurrent_gradient,
    compiled_call_assigns,
]


@cases(AS_VALUES)
def test_variables_behave_as_in_tff(build, route):
    assert_runs_as_in_tff(payload_of(build, FLOAT), 3.0)
    route()


@cases(AS_VALUES)
def test_replay_leaves_no_variable(build):
    assert "VarHandleOp" not in ops_of(traced(payload_of(build, FLOAT), 3.0))


@pytest.mark.parametrize(
    ("op", "slots", "scalars", "options"),
    [
        ("GradientDescent", "", "alpha", {}),
        *(
            (op, slots, scalars, {"use_nesterov": nesterov})
            for nesterov in (False, True)
            for op, slots, scalars in [
                ("Momentum", "accum", "lr momentum"),
                ("KerasMomentum", "accum", "lr momentum"),
                ("Adam", "m v", "beta1_power beta2_power lr beta1 beta2 epsilon"),
            ]
        ),
        ("AdagradV2", "accum", "lr epsilon", {}),
        ("AdagradV2", "accum", "lr epsilon", {"update_slots": False}),
        ("RMSProp", "ms mom", "lr rho momentum epsilon", {}),
        ("Adadelta", "accum accum_update", "lr rho epsilon", {}),
    ],
)
def test_fused_optimizer_ops_match_their_kernels(op, slots, scalars, options, obstacles):
    def build(x):
        names = ["var", *slots.split()]
        variables = {name: tf.Variable(MATRIX + index) for index, name in enumerate(names)}
        inputs = {name: 0.1 * (index + 2) for index, name in enumerate(scalars.split())}
        inputs["delta" if op == "GradientDescent" else "grad"] = x * tf.sin(MATRIX)
        inputs |= {name: variable.handle for name, variable in variables.items()}
        with tf.control_dependencies(
            [getattr(tf.raw_ops, f"ResourceApply{op}")(**inputs, **options)]
        ):
            return [variable.read_value() for variable in variables.values()]

    function = assert_runs_as_in_tff(payload_of(build, FLOAT), 3.0)
    assert not obstacles()
    assert ("VarHandleOp" in ops_of(function)) == (op == "Adadelta")


def test_a_generator_advances_its_state(route):
    def build(seed):
        generator = tf.random.Generator.from_seed(7)
        return tf.function(lambda: [generator.normal([seed]), generator.normal([seed])])()

    assert_runs_as_in_tff(payload_of(build, INT), 2)
    route()


def test_a_condition_that_assigns_is_imported(obstacles):
    def build(x):
        count = tf.Variable(0.0)
        return tf.function(
            lambda: tf.while_loop(lambda y: count.assign_add(1.0) < x, lambda y: [y + count], [0.0])
        )()

    assert_runs_as_in_tff(payload_of(build, FLOAT), 4.0)
    assert "the condition of a loop changes" in obstacles()[0]


def test_two_handles_with_one_name_are_one_variable(route):
    def build(x):
        first, second = (
            tf.raw_ops.VarHandleOp(dtype=x.dtype, shape=[], shared_name="v") for _ in "12"
        )
        with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=first, value=x)]):
            return tf.raw_ops.ReadVariableOp(resource=second, dtype=x.dtype)

    assert_runs_as_in_tff(payload_of(build, FLOAT), 4.0)
    route()
