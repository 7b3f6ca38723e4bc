"""torch's multi-head self-attention for a stack, up to its output projection.

The functions take and return activations (member, token * row, feature). `weight` and `bias` project them
to queries, keys and values, and `masks` (member, unit, row) are any factors of dropout.
"""

import torch
from torch import Tensor


def attend_all_tokens(
    x: Tensor, row_count: int, weight: Tensor, bias: Tensor, head_count: int, masks: Tensor | None
) -> Tensor:
    member_count, _, width = x.shape
    depth = width // head_count
    projected = torch.bmm(weight, x.mT).add_(bias).view(member_count, 3, head_count, depth, -1, row_count)
    # Each is (member * head * row, depth, token). With tokens last, copies and small products are fastest.
    query, key, value = (part.permute(0, 1, 4, 2, 3).flatten(0, 2) for part in projected.unbind(1))
    attention = torch.bmm(key.mT, query * depth**-0.5).softmax(1)
    if masks is not None:
        factors = masks.unflatten(1, (head_count, -1)).mT
        attention = (attention.view(factors.shape) * factors).view(attention.shape)
    output = torch.bmm(value, attention).view(member_count, head_count, row_count, depth, -1)
    return output.permute(0, 1, 3, 4, 2).reshape(member_count, width, -1).mT


def attend_binary_tokens(
    table: Tensor, values: Tensor, weight: Tensor, bias: Tensor, head_count: int, masks: Tensor | None
) -> Tensor:
    """Return `attend_all_tokens` for rows in which each token is one of two vectors.

    `table` holds the activations of a row of zeros and a row of ones, and `values` (member, token, row)
    selects between them. Attention is computed once for the table, so all rows use the first row's masks.
    """
    member_count, token_count, row_count = values.shape
    depth = table.shape[2] // head_count
    query, key, value = (
        torch.bmm(weight, table.mT).add_(bias).view(member_count, 3, head_count, depth, -1).unbind(1)
    )
    # This softmax only keeps the exponentials in range. Each row is normalised by its own keys below.
    odds = ((query * depth**-0.5).mT @ key).softmax(3).view(member_count, head_count, token_count, 2, -1)
    odds = retained = odds.transpose(1, 2)  # (member, token, head, the token's value, key)
    if masks is not None:
        factors = masks[..., 0].view(member_count, head_count, token_count, token_count).permute(0, 3, 1, 2)
        retained = odds * factors.repeat_interleave(2, dim=3).unsqueeze(3)
    terms = torch.cat([retained.unsqueeze(3) * value[:, None, :, :, None], odds.unsqueeze(3)], dim=3)
    one_hot = torch.stack([1 - values, values], dim=2)
    selectors = one_hot.unsqueeze(3) * one_hot.view(member_count, 1, 1, -1, row_count)
    sums = terms.view(member_count * token_count, -1, 4 * token_count) @ selectors.view(
        -1, 4 * token_count, row_count
    )
    output, total = sums.view(member_count, token_count, head_count, -1, row_count).split([depth, 1], dim=3)
    return (output / total).permute(0, 2, 3, 1, 4).reshape(member_count, head_count * depth, -1).mT


def attend_first_token(
    x: Tensor, row_count: int, weight: Tensor, bias: Tensor, head_count: int, masks: Tensor | None
) -> Tensor:
    """Return the first token's part of `attend_all_tokens`, without projecting the other tokens.

    The key weights are applied to the one query, and the value weights to the weighted sum of the tokens.
    The key bias cancels in the softmax.
    """
    member_count, _, width = x.shape
    depth = width // head_count
    query_weight, key_weight, value_weight = weight.chunk(3, dim=1)
    query_bias, _, value_bias = bias.mT.chunk(3, dim=2)
    head_features = torch.eye(head_count, dtype=x.dtype, device=x.device).repeat_interleave(depth, dim=1)
    query = torch.bmm(x[:, :row_count], query_weight.mT).add_(query_bias)
    head_queries = query.unsqueeze(2) * (head_features * depth**-0.5)  # (member, row, head, feature)
    projected_queries = torch.bmm(head_queries.flatten(1, 2), key_weight).view(-1, head_count, width)
    tokens = x.unflatten(1, (-1, row_count)).transpose(1, 2).contiguous().flatten(0, 1)
    attention = torch.bmm(tokens, projected_queries.mT).softmax(1)  # (member * row, token, head)
    if masks is not None:
        attention = attention * masks.mT.reshape(attention.shape)
    pooled = torch.bmm(attention.mT, tokens).view(member_count, -1, width)
    output = torch.bmm(pooled, value_weight.mT) + attention.sum(1).view(member_count, -1, 1) * value_bias
    return (output.view(head_queries.shape) * head_features).sum(2)
