import string

import pytest

from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.settings import load_settings


@pytest.fixture(scope="session")
def default_embedder():
    return load_embedder(load_settings(_env_file=None, embed_backend="onnx"))


@pytest.fixture(scope="session")
def make_model(tmp_path_factory):
    """Saves a real sentence-transformers model that is small enough to export in a moment."""

    def make(pooling="mean", architecture="bert", seed=0, include_prompt=True, dense=None, prompts=None):
        import torch
        import transformers
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

        torch.set_num_threads(1)
        folder = tmp_path_factory.mktemp("model")
        letters = string.ascii_lowercase + string.digits
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ":", *letters, *(f"##{sign}" for sign in letters)]
        tokenizer = transformers.BertTokenizer(vocab={piece: token for token, piece in enumerate(pieces)})
        sizes = {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 2, "intermediate_size": 128}
        config = transformers.AutoConfig.for_model(architecture, vocab_size=len(pieces), pad_token_id=0, **sizes)
        torch.manual_seed(seed)
        encoder = transformers.AutoModel.from_config(config)
        # Fresh weights are so small, and fresh biases so regular, that a wrong graph would still agree.
        for weight in encoder.parameters():
            weight.data += torch.randn_like(weight) * 0.12
        for part in (encoder, tokenizer):
            part.save_pretrained(folder / "encoder")
        modules = [
            Transformer(str(folder / "encoder"), max_seq_length=64),
            Pooling(64, pooling, include_prompt=include_prompt),
            *([Dense(64, dense)] if dense else []),
        ]
        model = SentenceTransformer(modules=modules, prompts=prompts, device="cpu").eval()
        model.save(str(folder / "model"), create_model_card=False)
        return folder / "model", model

    return make
