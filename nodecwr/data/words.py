"""This module splits text in any script into words, with no dictionary or download, and tells text from other cells."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import IntArray

# Scripts that leave no spaces, or join endings to their words, count each character and each pair. So do emoji.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{So}"
_NOT_IN_A_WORD = r"[^\p{L}\p{N}\p{M}\p{So} ]+"
_WORD_BREAK = rf"[^\s\d]\s+\S|[{_UNSPACED}]"
_ONLY_DECIMALS = r"^[\W\de]*\d\.\d[\W\de]*$"
_MAX_INSPECTED = 1_000  # distinct texts; by judgement, enough to tell what a column holds

# Lower limits would find more columns of tags, and split more ids and names. Both were set by judgement.
_MIN_SHARE_OF_LISTS = 0.1  # of the distinct texts, which must hold two tags or more
_MIN_RECURRING_SHARE = 0.6  # of the tags in them; ids with one fixed prefix reach a half


def words_of(texts: pa.Array) -> tuple[IntArray, pa.Array]:
    """Return two arrays with an entry for every word in the texts: the row of its text, and the word."""
    spaced = pc.replace_substring_regex(texts, _NOT_IN_A_WORD, " ")
    is_ascii = pc.all(pc.string_is_ascii(spaced), min_count=0).as_py()
    if not is_ascii:
        spaced = pc.replace_substring_regex(spaced, rf"[{_UNSPACED}]\p{{M}}*", r" \0 ")

    lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(spaced))
    rows = pc.list_parent_indices(lists).to_numpy()
    words = pc.list_flatten(lists)
    if not is_ascii:
        rows, words = _with_character_pairs(rows, words)

    is_word = pc.not_equal(words, "")
    return rows[is_word.to_numpy(zero_copy_only=False)], words.filter(is_word)


def _with_character_pairs(rows: IntArray, words: pa.Array) -> tuple[IntArray, pa.Array]:
    """Append each pair of neighbouring characters of the scripts without spaces."""
    is_character = pc.match_substring_regex(words, rf"^[{_UNSPACED}]").to_numpy(zero_copy_only=False)
    in_same_text = rows[:-1] == rows[1:]
    starts = np.flatnonzero(is_character[:-1] & is_character[1:] & in_same_text)
    pairs = pc.binary_join_element_wise(words.take(starts), words.take(starts + 1), pa.scalar("", words.type))
    return np.concatenate([rows, rows[starts]]), pa.concat_arrays([words, pairs])


def inspected_texts(texts: pd.Index) -> pa.Array:
    """Return enough of a column's distinct texts to tell what they are. They are evenly spread, and none is blank."""
    step = 1 + len(texts) // _MAX_INSPECTED
    return pa.array(texts[texts != ""][::step].to_numpy(), pa.string())


def is_wordy(texts: pd.Index) -> bool:
    """Return whether the texts average two words or more. An id, a web address or a row of decimals is one word."""
    inspected = inspected_texts(texts)
    if not len(inspected):
        return False
    breaks = pc.count_substring_regex(inspected, _WORD_BREAK)
    breaks = pc.if_else(pc.match_substring_regex(inspected, _ONLY_DECIMALS), 0, breaks)
    return pc.mean(breaks).as_py() >= 1


def are_tags(texts: pd.Index, separators: str) -> bool:
    """Return whether a column's distinct texts are lists of tags, joined by any of the characters in `separators`.

    Tags come in varying numbers, or recur in other combinations. The parts of an id such as `auth0|5f3a` do neither.
    """
    lists = pc.split_pattern_regex(inspected_texts(texts), f"[{separators}]")
    lengths = pc.list_value_length(lists).to_numpy()
    if not len(lengths) or np.mean(lengths > 1) < _MIN_SHARE_OF_LISTS:
        return False
    tags = pc.utf8_trim(pc.list_flatten(lists), " []{}()'\"")  # a list may be printed with brackets and quotes
    mentions = pc.value_counts(tags).field("counts").to_numpy()
    recurring_share = mentions[mentions > 1].sum() / mentions.sum()
    lengths_vary = len(np.unique(lengths)) > 2
    return bool(lengths_vary or recurring_share >= _MIN_RECURRING_SHARE)
