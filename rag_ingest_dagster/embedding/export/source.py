"""Reads a model from the hub or a folder, and describes it."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.embedding.manifest import Manifest, RerankerManifest
from rag_ingest_dagster.embedding.model_tokenizer import ModelTokenizer, save_tokenizer

# Stands for the limit of a model that has none, such as a table of static word vectors.
_LONGEST_SEQUENCE = 131_072
_HUB_TIMEOUT_SECONDS = 30
# A repository may hold the same weights in four formats.
_WHISPER_SOURCE = ["*.json", "*.txt", "model.safetensors", "model-*.safetensors"]


@contextmanager
def _explained(model: str, setting: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _hub_is_away(error):
            raise TransientError(f"cannot download {model}: the model hub does not answer") from error
        cause = str(error).strip().partition("\n")[0][:200]
        raise SetupError(
            f"cannot load {model}: check {setting}, and HF_TOKEN if it is private ({type(error).__name__}: {cause})"
        ) from error


def _hub_is_away(error: BaseException | None) -> bool:
    """The libraries wrap the first cause in errors of their own, which do not tell absence from an outage."""
    chain = []
    while error:
        chain.append(error)
        error = error.__cause__ or error.__context__
    for cause in chain:
        if status := getattr(getattr(cause, "response", None), "status_code", None):
            return status in (408, 429) or status >= 500
    # By name, as the hub's client has changed its HTTP library more than once.
    kinds = {kind.__name__ for cause in chain for kind in type(cause).__mro__}
    return bool(kinds & {"TransportError", "ConnectionError", "TimeoutError", "LocalEntryNotFoundError"})


def _is_offline(model: str) -> bool:
    """Asks once. Left to themselves, the libraries retry for each of a model's files, which takes many minutes."""
    if Path(model).is_dir():
        return True
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(model, "config.json"), timeout=_HUB_TIMEOUT_SECONDS)
    except Exception as error:
        return _hub_is_away(error)
    return False


def _fetch(model: str, file: str) -> Path:
    if Path(model).is_dir():
        return Path(model) / file
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(model, file, local_files_only=_is_offline(model)))


def hub_options(model: str) -> dict[str, Any]:
    """For sentence-transformers, which would ask for the newest commit listed. A mirror may not hold that one yet."""
    if _is_offline(model):
        return {"local_files_only": True}
    from huggingface_hub import hf_hub_download

    # The library knows short names and models without this file, and reports one that is really missing.
    with suppress(OSError, ValueError):
        # The hub's cache keeps a file in a folder named after the commit that it came from.
        return {"revision": Path(hf_hub_download(model, "config.json")).parent.name}
    return {}


def copy_tokenizer(model: str, folder: Path) -> None:
    with _explained(model, "RAG_EMBED_TOKENIZER"):
        save_tokenizer(_fetch(model, "tokenizer.json").read_text("utf-8"), folder)


def convert_whisper(model: str, folder: Path) -> None:
    """To int8, for CTranslate2."""
    with _explained(model, "RAG_SPEECH_MODEL"):
        from ctranslate2.converters import TransformersConverter
        from huggingface_hub import snapshot_download

        if json.loads(_fetch(model, "config.json").read_bytes()).get("model_type") != "whisper":
            raise ValueError("it is no Whisper in the format of transformers")
        source = model
        if not Path(model).is_dir():
            source = snapshot_download(model, allow_patterns=_WHISPER_SOURCE, **hub_options(model))
        converter = TransformersConverter(source, copy_files=["tokenizer.json", "preprocessor_config.json"])
        converter.convert(str(folder), quantization="int8", force=True)


def load_model(model: str) -> Any:
    return _load("SentenceTransformer", model, "RAG_EMBED_MODEL")


def load_cross_encoder(model: str) -> Any:
    loaded = _load("CrossEncoder", model, "RAG_RERANK_MODEL")
    # The library would give a plain encoder a head of random weights, and so random scores.
    kinds = json.loads(_fetch(model, "config.json").read_bytes()).get("architectures") or []
    if loaded.num_labels != 1 or not any(kind.endswith(("ForSequenceClassification", "ForCausalLM")) for kind in kinds):
        raise SetupError(f"{model} is no cross-encoder with one score; check RAG_RERANK_MODEL")
    return loaded


def _load(kind: str, model: str, setting: str) -> Any:
    with _explained(model, setting):
        import sentence_transformers
        import torch

        # Weights that a checkpoint lacks are drawn at random, and they count towards the identity.
        torch.manual_seed(0)
        # Only a few short texts run here, and on a busy machine torch's threads spend far longer waiting on each other.
        torch.set_num_threads(1)
        return getattr(sentence_transformers, kind)(model, device="cpu", **hub_options(model)).eval()


def describe(model: Any, folder: Path) -> Manifest:
    """Also saves the tokenizer, as sentence-transformers has set it up."""
    save_tokenizer(getattr(model.tokenizer, "backend_tokenizer", model.tokenizer).to_str(), folder)
    query_prompt = _prompt(model, "query")
    document_prompt = _prompt(model, "document", "passage", "corpus")
    limit = int(min(model.max_seq_length or _LONGEST_SEQUENCE, _LONGEST_SEQUENCE))
    (overhead,) = ModelTokenizer(folder).inputs([""], document_prompt, limit, cut=True)
    pooling = [(module.pooling_mode, module.include_prompt) for module in model if hasattr(module, "pooling_mode")]
    prompt_left_out = (query_prompt or document_prompt) and not all(included for _, included in pooling)
    reads_ids = hasattr(model[0], "auto_model") and not prompt_left_out
    dimension = len(model.encode_document("dimension"))
    space = [_weight_hashes(model), pooling, query_prompt, document_prompt, dimension]
    return Manifest(
        identity=hashlib.sha256(json.dumps(space).encode()).hexdigest()[:32],
        dimension=dimension,
        sequence_tokens=limit,
        max_tokens=limit - len(overhead),
        query_prompt=query_prompt,
        document_prompt=document_prompt,
        padding_id=(model.tokenizer.pad_token_id or 0) if reads_ids else None,
    )


def describe_cross_encoder(model: Any, folder: Path) -> RerankerManifest:
    """Also saves the tokenizer."""
    save_tokenizer(model.tokenizer.backend_tokenizer.to_str(), folder)
    pair = ModelTokenizer(folder).load().encode("a", "b")
    query, text = ([at for at, sequence in enumerate(pair.sequence_ids) if sequence == part] for part in (0, 1))
    limit = int(min(model.max_seq_length or _LONGEST_SEQUENCE, _LONGEST_SEQUENCE))
    return RerankerManifest(limit, pair.ids[: query[0]], pair.ids[query[-1] + 1 : text[0]], pair.ids[text[-1] + 1 :])


def _prompt(model: Any, *names: str) -> str:
    return next((model.prompts[name] for name in (*names, model.default_prompt_name) if model.prompts.get(name)), "")


def _weight_hashes(model: Any) -> list[str]:
    """Of the values alone, as names and number formats change between library versions. BERT's pooler is unused."""
    return sorted(
        hashlib.sha256(weight.detach().float().contiguous().numpy().reshape(-1).data).hexdigest()
        for name, weight in model.named_parameters()
        if ".pooler." not in name
    )
