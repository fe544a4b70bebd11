"""A backbone's tokenizer, made lossless: any text has ids, and the ids spell exactly that text."""

import json
import re
import unicodedata

from tokenizers import Tokenizer

from chap.errors import ModelError

_WORD = re.compile(r" ?[^ ]+| ")


class Subwords:
    """The pieces of a byte-level BPE or SentencePiece tokenizer, then any single bytes that it lacks."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # "</s>" in a sentence is text
        self.pieces = _pieces(tokenizer)
        """The bytes of each id. Special tokens have none, so no text is ever spelled with them."""
        self.pretrained = len(self.pieces)
        """How many of the ids are the tokenizer's own."""
        own = set(self.pieces)
        self.pieces += [piece for byte in range(256) if (piece := bytes([byte])) not in own]
        self._ids = {piece: i for i, piece in enumerate(self.pieces) if piece}
        self._longest = max(map(len, self._ids))
        wrapped = tokenizer.encode("a")
        text = [i for i, special in enumerate(wrapped.special_tokens_mask) if not special]
        self._before, self._after = wrapped.ids[: text[0]], wrapped.ids[text[-1] + 1 :]

    def sentence(self, text: str) -> list[int]:
        """A sentence as the encoder reads it. Its first word gets a space too, like a label's."""
        tidy = " ".join(unicodedata.normalize("NFC", text).split())
        return [*self._before, *self.spell(f" {tidy}"), *self._after]

    def spell(self, text: str) -> list[int]:
        """The tokenizer's own ids for `text`, but for words that it would change or lose."""
        data = text.encode(errors="replace")
        ids: list[int] = self.tokenizer.encode(data.decode(), add_special_tokens=False).ids
        pieces = [self.pieces[i] for i in ids]
        if all(pieces) and b"".join(pieces) == data:
            return ids
        words = _WORD.findall(text)
        return (
            [i for word in words for i in self.spell(word)] if len(words) > 1 else self._longest_match(data)
        )

    def _longest_match(self, data: bytes) -> list[int]:
        ids, start = [], 0
        while start < len(data):
            ends = range(min(start + self._longest, len(data)), start, -1)
            end = next(end for end in ends if data[start:end] in self._ids)
            ids.append(self._ids[data[start:end]])
            start = end
        return ids


def _pieces(tokenizer: Tokenizer) -> list[bytes]:
    decoder = json.dumps(json.loads(tokenizer.decoder.__getstate__()), ensure_ascii=False)
    if "ByteLevel" not in decoder and "▁" not in decoder:
        raise ModelError("the backbone's tokenizer is neither byte-level BPE nor SentencePiece")
    # Byte-level BPE writes a printable byte as itself, and numbers the others from U+0100.
    hidden = [*range(33), *range(127, 161), 173]
    alphabet = dict(enumerate(hidden, 256))
    tokens, special = tokenizer.get_vocab(), tokenizer.get_added_tokens_decoder()
    pieces = [b""] * (max(tokens.values()) + 1)
    for token, i in tokens.items():
        if i not in special and "ByteLevel" in decoder:
            pieces[i] = token.translate(alphabet).encode("latin-1")
        elif i not in special:
            pieces[i] = token.replace("▁", " ").encode()
    return pieces
