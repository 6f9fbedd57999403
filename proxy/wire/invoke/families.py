"""Which models' own formats are known, by a model's id."""

import re
from typing import Literal

READABLE = "Claude, Nova, Llama, Titan Text and Cohere Command"

# An ARN may come first, and then a region's or the world's inference profile.
_START = r"(?:arn:[\w:-]+:(?:foundation-model|inference-profile)/)?(?:[a-z]{2,6}(?:-gov)?\.)?"
_EMBEDDINGS = re.compile(
    _START
    + r"(?:amazon\.(?:titan-embed|nova-[\w-]*embeddings|rerank)"
    + r"|cohere\.(?:embed|rerank)|twelvelabs\.marengo-embed)[\w.:-]*",
    re.ASCII,
)
_READABLE = re.compile(
    _START
    + r"(?:anthropic\.claude|amazon\.(?:nova|titan-text|titan-tg1)|meta\.llama|cohere\.command)[\w.:-]*",
    re.ASCII,
)


def family_of(model: str) -> Literal["embeddings", "readable", "unknown"]:
    return (
        "embeddings"
        if _EMBEDDINGS.fullmatch(model)
        else "readable"
        if _READABLE.fullmatch(model)
        else "unknown"
    )
