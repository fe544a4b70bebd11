"""transformers is the oracle."""

import copy
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from chap import Parser, ParserSpec
from chap.errors import ModelError
from chap.linearize import Tag
from chap.models import Adapter, Backbone, Network, Pointer
from chap.models.lora import Updated
from chap.models.network import is_new
from chap.models.scratch import learn_tokenizer
from chap.parser.examples import collate
from chap.testing import check_parser, tiny_parser
from chap.train import Trainer, Training
from tests.helpers import TOY, decode

SENTENCES = [graph.metadata["snt"] for graph in TOY]
BART = {"d_model": 32, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "encoder_layers": 2, "decoder_layers": 3}
BART |= {"encoder_attention_heads": 8, "decoder_attention_heads": 8, "vocab_size": 320}
T5 = {"d_model": 32, "d_kv": 6, "d_ff": 48, "num_layers": 2, "num_heads": 8, "vocab_size": 320}
T5 |= {
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 16,
    "decoder_start_token_id": 0,
}
CONFIGS = {
    "bart": lambda: transformers.BartConfig(**BART),
    "mbart": lambda: transformers.MBartConfig(**BART, scale_embedding=True),
    "t5": lambda: transformers.T5Config(**T5),
    "t5-gated": lambda: transformers.T5Config(
        **T5, feed_forward_proj="gated-gelu", tie_word_embeddings=False
    ),
}


def sentencepiece():
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    special = ["<pad>", "</s>", "<unk>", "en_XX"]
    trainer = trainers.UnigramTrainer(special_tokens=special, unk_token="<unk>", show_progress=False)
    tokenizer.train_from_iterator(SENTENCES, trainer)
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    return tokenizer


@pytest.fixture(scope="module", params=CONFIGS)
def tiny(request, tmp_path_factory):
    """A backbone in a folder, and the same model in transformers."""
    torch.manual_seed(0)
    theirs = transformers.AutoModelForSeq2SeqLM.from_config(CONFIGS[request.param]()).eval()
    for tensor in theirs.state_dict().values():  # so that no bias is zero, and no norm is the identity
        tensor += 0.1 * torch.randn_like(tensor)
    folder, kind = tmp_path_factory.mktemp("backbone"), theirs.config.model_type
    theirs.save_pretrained(folder)
    tokenizer = learn_tokenizer(SENTENCES, 300) if kind == "bart" else sentencepiece()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return Backbone.named(kind, name=str(folder)), theirs


@torch.inference_mode()
def assert_same_logits(ours, theirs, tolerance=1e-4):
    generator = torch.Generator().manual_seed(0)
    source, target = (torch.randint(5, 300, (2, length), generator=generator) for length in (23, 29))
    source_visible = torch.arange(23) < torch.tensor([[23], [9]])
    pointers = (torch.rand(2, 29, generator=generator) * torch.arange(29)).long() - 1
    visible = (torch.rand(2, 29, 29, generator=generator) < 0.5).tril() | torch.eye(29, dtype=torch.bool)
    states, _ = ours.eval().decode(ours.encode(source, source_visible), target, pointers, visible)
    expected = theirs(input_ids=source, attention_mask=source_visible, decoder_input_ids=target).logits
    torch.testing.assert_close(ours.output(states), expected, atol=tolerance, rtol=tolerance)


def untrained(backbone, adapter):
    pretrained = backbone.load([])
    network = Network(pretrained.shape, Adapter.named(adapter), Pointer())
    network.inherit(pretrained.weights)
    return network


@pytest.mark.parametrize("adapter", ["none", "parallel", "pipeline"])
def test_an_untrained_chap_equals_its_backbone(tiny, adapter):
    backbone, theirs = tiny
    assert_same_logits(untrained(backbone, adapter), theirs)


@pytest.mark.hub
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("bart", "facebook/bart-base"),
        ("t5", "google/flan-t5-small"),
        pytest.param("bart", "facebook/bart-large-cnn", marks=pytest.mark.large),
    ],
)
def test_logits_equal_transformers_on_real_weights(kind, name):
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).eval()
    assert_same_logits(untrained(Backbone.named(kind, name=name), "parallel"), theirs, tolerance=1e-3)


@pytest.mark.parametrize("adapter", Adapter.kinds())
def test_every_adapter_decodes_on_every_backbone(tiny, adapter):
    check_parser(tiny_parser(backbone=tiny[0], adapter=adapter))


def test_every_backbone_trains_saves_and_loads(tiny, tmp_path):
    parser = tiny_parser(backbone=tiny[0], adapter={"width": 8})
    with torch.autocast("cpu", torch.bfloat16):
        parser.network.log_likelihood(collate([parser.example(SENTENCES[0], TOY[0])])).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in parser.network.parameters())
    parser.save(tmp_path)
    loaded = Parser.load(tmp_path, "cpu", "fp32")
    for weight in loaded.network.parameters():  # a product's rounding depends on where its weights lie
        weight.data = weight.data.clone()
    assert loaded.frozen("cpu", "fp32").parse(SENTENCES[:2]) == parser.parse(SENTENCES[:2])
    assert all(result.graph for result in Parser.load(tmp_path, "cpu", "bf16").parse(SENTENCES[:2]))


def test_a_lora_model_is_a_small_delta_that_knows_its_backbone(tiny, tmp_path):
    backbone, theirs = tiny
    moved = Backbone.named(backbone.kind, name=str(shutil.copytree(backbone.name, tmp_path / "backbone")))
    parser = tiny_parser(TOY, backbone=moved, adapter={"width": 8}, lora={"rank": 2}, noise=0)
    before = parser.log_probability(SENTENCES, TOY)
    plain = tiny_parser(TOY, backbone=moved, adapter={"width": 8}, noise=0)
    assert before == pytest.approx(plain.log_probability(SENTENCES, TOY), rel=1e-5)

    examples = [*map(parser.example, SENTENCES, TOY)]
    list(Trainer(parser.network, examples, Training(steps=5, rate=1e-2, device="cpu")).run())
    after = parser.log_probability(SENTENCES, TOY)
    assert sum(after) > sum(before)
    parser.save(tmp_path / "model")
    saved = load_file(tmp_path / "model/model.safetensors")
    assert all(is_new(name) or "norm" in name for name in saved)
    loaded = Parser.load(tmp_path / "model", "cpu", "fp32")
    assert loaded.log_probability(SENTENCES, TOY) == pytest.approx(after, rel=1e-4)
    assert not any(isinstance(module, Updated) for module in loaded._runtime().modules())

    loaded.extended([decode("(z / zap-77 :wattage 5)")]).save(tmp_path / "grown")
    grown = Parser.load(tmp_path / "grown", "cpu", "fp32")
    assert len(grown.vocabulary) == len(loaded.vocabulary) + 2
    assert grown.log_probability(SENTENCES, TOY) == pytest.approx(after, rel=0.02)

    other = copy.deepcopy(theirs)
    other.get_input_embeddings().weight.data[7, 0] += 1e-3
    other.save_pretrained(moved.name)
    with pytest.raises(ModelError, match="trained on other weights"):
        Parser.load(tmp_path / "model")


def test_an_added_token_starts_from_the_mean_of_its_pieces(tiny):
    parser = Parser.build(ParserSpec(backbone=tiny[0], adapter="none"), TOY)
    subwords, embedding = parser.vocabulary.subwords, tiny[1].get_input_embeddings().weight
    pieces = [i for i in subwords.spell(" :name") if i < subwords.pretrained]
    [role] = parser.vocabulary.spell(Tag.ROLE, ":name")
    torch.testing.assert_close(parser.network.embedding.weight[role], embedding[pieces].mean(0))


def test_the_wrong_family_and_a_missing_folder_are_refused(tiny, tmp_path):
    other = "t5" if tiny[0].kind != "t5" else "bart"
    with pytest.raises(ModelError, match=f"is a {tiny[0].kind} model"):
        Backbone.named(other, name=tiny[0].name).load([])
    with pytest.raises(ModelError, match="cannot load the backbone"):
        Backbone.named(other, name=str(tmp_path)).load([])
