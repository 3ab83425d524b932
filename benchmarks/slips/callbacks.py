"""Slips in TFF-style callbacks, in passes over the whole program, and in pipelines."""

from benchmarks.slips.common import fits, is_identity, pairs
from regraft import Pipeline, bottom_up, fixpoint, rule
from regraft.ast import (
    Block,
    Call,
    Intrinsic,
    Lambda,
    Literal,
    Reference,
    Selection,
    Struct,
    free_names,
    substitute,
)
from regraft.rewrite import once, passes, rules, when, within

MAPPING = {"federated_map", "federated_apply", "sequence_map"}


def is_called_intrinsic(comp, uris):
    return (
        isinstance(comp, Call)
        and isinstance(comp.function, Intrinsic)
        and comp.function.uri in uris
    )


@pairs
def a_callback_takes_a_function_of_a_field_for_the_identity(slip):
    def transform(comp):
        if not is_called_intrinsic(comp, MAPPING) or not isinstance(comp.argument, Struct):
            return comp, False
        fn, value = comp.argument.elements
        if not isinstance(fn, Lambda) or not isinstance(fn.result, Struct):
            return comp, False
        for index, element in enumerate(fn.result.elements):
            if not isinstance(element, Selection) or not isinstance(element.source, Reference):
                return comp, False
            if element.source.name != fn.parameter_name or (not slip and element.index != index):
                return comp, False
        is_whole = bool(fn.result.elements) and fits(value, comp)
        return (value, True) if is_whole else (comp, False)

    return transform


@pairs
def a_callback_forgets_that_an_argument_may_be_no_struct(slip):
    def transform(comp):
        if is_called_intrinsic(comp, MAPPING) and (slip or isinstance(comp.argument, Struct)):
            fn, value = comp.argument.elements
            if is_identity(fn) and fits(value, comp):
                return value, True
        return comp, False

    return transform


class ExtractBlocks:
    def __init__(self, slip):
        self.slip = slip

    def should_transform(self, comp):
        if not isinstance(comp, Call) or not isinstance(comp.argument, Block):
            return False
        names = [name for name, _ in comp.argument.locals]
        return not set(names[:1] if self.slip else names) & free_names(comp.function)

    def transform(self, comp):
        if not self.should_transform(comp):
            return comp, False
        return Block(comp.argument.locals, Call(comp.function, comp.argument.result)), True


@pairs
def a_method_minds_only_the_first_local(slip):
    return ExtractBlocks(slip).transform


@pairs
def a_pass_on_the_root_shares_values_across_a_rebinding(slip):
    @rule(Lambda)
    def share_selections(node):
        if not isinstance(node.result, Block):
            return None
        known, locals_ = {}, []
        for name, value in node.result.locals:
            locals_.append((name, known.get(value, value)))
            known = {
                old: new
                for old, new in known.items()
                if new.name != name and (slip or name not in free_names(old))
            }
            match value:
                case Selection(Reference(source)) if source != name:
                    known[value] = Reference(name, value.type_signature)
        return Lambda(node.parameter_name, node.parameter_type, Block(locals_, node.result.result))

    return Pipeline("share", share_selections)


@pairs
def a_pipeline_inlines_a_struct_that_draws(slip):
    @rule(Block)
    def inline_structs(node, scope):
        match node:
            case Block([(name, Struct() as value), *rest], result):
                if slip or not scope.draws(value):
                    return substitute(Block(rest, result), {name: value})

    return Pipeline(
        "inline",
        bottom_up(rules.call_to_block),
        fixpoint(bottom_up(inline_structs)),
        passes.simplify,
    )


@pairs
def a_guarded_rule_reverses_the_operands_of_a_quotient(slip):
    @rule(Call)
    def commute(node):
        match node.argument:
            case Struct([Literal() as a, Reference() as b]):
                return Call(node.function, Struct([b, a]))

    guarded = when("generic_divide" if slip else "generic_multiply", commute)
    return Pipeline(
        "constants last", within(Lambda, once(guarded)), bottom_up(rules.flatten_blocks)
    )
