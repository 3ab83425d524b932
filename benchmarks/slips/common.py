"""The register of pairs, and the helpers that their rules share."""

from regraft import rule
from regraft.ast import Block, Call, Lambda, Literal, Reference, TensorType

SLIPS = {}


def slips(*targets):
    """Registers `function(node, scope, slip)` as a pair of rules."""

    def register(function):
        def make(slip):
            def twin(node, scope):
                return function(node, scope, slip)

            twin.__name__ = function.__name__
            return rule(*targets)(twin)

        SLIPS[function.__name__] = make
        return function

    return register


def is_scalar(node, kinds):
    declared = node.type_signature
    return (
        isinstance(declared, TensorType) and declared.shape == () and declared.dtype.kind in kinds
    )


def fits(replacement, node):
    return node.type_signature.is_assignable_from(replacement.type_signature)


def pairs(make):
    """Registers `make(slip)`, which gives a callback or a strategy."""
    SLIPS[make.__name__] = make
    return make


def is_literal(node, number):
    return isinstance(node, Literal) and is_scalar(node, "if") and node.value == number


def is_identity(node):
    match node:
        case Lambda(name, _, Reference(used)):
            return name == used
    return False


def composed(outer, inner, scope):
    f, g = (Reference(scope.fresh("f"), each.type_signature) for each in (outer, inner))
    x = Reference(scope.fresh("x"), inner.type_signature.parameter)
    return Block(
        [(f.name, outer), (g.name, inner)], Lambda(x.name, x.type_signature, Call(f, Call(g, x)))
    )
