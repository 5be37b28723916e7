"""The importer's passes, in order."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import onnx

from nngen_like.core.dtypes import DType, int8
from nngen_like.core.errors import InputError

from .convert.conversion import Blocked, FloatModel, convert
from .convert.quantized_values import absorb_affines, absorb_clamps
from .lower.integers import integers_as_reals, round_onto_grids
from .lower.table import lower
from .partition.assignments import Refusal, node_assignments, origin
from .partition.host_share import HostRule
from .partition.separate_masks import separate_masks
from .partition.split_host import hardware_part
from .passes.drop_empties import drop_empties
from .passes.drop_expands import drop_expands
from .passes.drop_identities import drop_identities
from .passes.drop_unused import drop_unused
from .passes.expand_attention import expand_attention
from .passes.fold_affine import fold_affine
from .passes.fold_constants import fold_constants
from .passes.fold_pads import fold_pads
from .passes.fold_shuffles import fold_shuffles
from .passes.fuse_activations import fuse_activations
from .passes.fuse_attention import fuse_attention
from .passes.fuse_functions import fuse_functions
from .passes.fuse_norms import fuse_lengths, fuse_norms
from .passes.fuse_sums import fuse_sums
from .passes.merge_affines import merge_affines
from .passes.split_layers import split_layers
from .passes.unify_clamps import unify_clamps
from .passes.unify_reshapes import unify_reshapes
from .read.limits import check_value_sizes
from .read.read_graph import read_graph
from .read.reference import without_user_code
from .read.upgrade import upgraded

FIRST_PASSES = (fold_constants, drop_empties, drop_unused, check_value_sizes)
"""On the whole model. They leave each node that stays as the file has it, so that the host can run it."""

PASSES = (
    integers_as_reals,
    drop_identities,
    round_onto_grids,
    fuse_sums,
    lower,
    expand_attention,
    unify_reshapes,
    drop_expands,
    fuse_norms,
    fuse_lengths,
    fuse_attention,
    absorb_clamps,
    absorb_affines,
    unify_clamps,
    fold_pads,
    fold_affine,
    split_layers,
    unify_reshapes,
    fuse_activations,
    fuse_functions,
    merge_affines,
    fold_shuffles,
)
"""On the hardware's part."""


def import_model(
    model: onnx.ModelProto,
    activation_type: DType = int8,
    weight_type: DType = int8,
    *,
    host: Sequence[str] = (),
    host_ends: bool = False,
    host_softmax: bool = True,
    fuse: bool = True,
    keep_widths: bool = True,
) -> FloatModel:
    """The types are those that the graph will have once it is quantized.

    The host gets the making of attention masks, the nodes that `host` names and, with `host_softmax`, a final Softmax.
    With `host_ends`, it also gets embeddings, box decoding, and any head or tail that the hardware cannot do. Without
    `fuse`, what follows a linear operator stays an operator. Without `keep_widths`, a file's integers of a few bits
    take the usual types, and its ties round as any others.
    """
    file, model = model, upgraded(model)
    whole = read_graph(model)
    in_file = list(whole.nodes)
    for rewrite in FIRST_PASSES:
        rewrite(whole)
    in_file = list(dict.fromkeys([*in_file, *whole.nodes]))  # with the nodes of the branches that are taken
    rule = HostRule(whole)
    chosen = {node for name in host for node in rule.named(name)}
    chosen.update(rule.final_softmaxes() if host_softmax else ())
    chosen.update([*rule.decoders(), *rule.embeddings()] if host_ends else ())
    if masks := separate_masks(rule, chosen):
        drop_unused(whole)
        rule = HostRule(whole)
        chosen.intersection_update(whole.nodes)
        chosen.update(rule.producers[name] for mask in masks for name in mask.operands)
    chosen.update(rule.exact_tests() if host_ends else ())
    refusal = InputError("the hardware has nothing to compute: all of the model is constant, or is left to the host")
    while True:  # only a converter knows what it cannot do, so each refusal at an end means another try
        share = rule.share(chosen)
        graph = hardware_part(rule, share)
        graph.keeps_widths = keep_widths
        if all(node in share.calls or node in share.head or node in share.tail for node in whole.nodes):
            raise refusal
        for rewrite in PASSES:
            if fuse or rewrite not in (fold_affine, fuse_activations):
                rewrite(graph)
        try:
            imported = convert(graph, activation_type, weight_type)
        except Blocked as blocked:
            refusal = Refusal(node_assignments(in_file, rule, share, graph, blocked.reasons))
            sources = (origin(rule, node) for node in blocked.reasons)
            at_ends = {node for node in sources if host_ends and node is not None and rule.is_at_an_end(node)}
            if at_ends <= chosen:
                raise refusal from None
            chosen |= at_ends
        else:
            assignments = tuple(node_assignments(in_file, rule, share, graph, {}))
            unmasked = {name: value for mask in masks for name, value in mask.showing.items()}
            original = without_user_code(file, model, whole.branches)
            return dataclasses.replace(
                imported, original=original, branches=whole.branches, assignments=assignments, unmasked=unmasked
            )
