"""A backbone of BART's shape with random weights, for a machine that cannot download one."""

import transformers

SHAPES = {"base": (768, 6, 12), "large": (1024, 12, 16)}


def random_bart(shape, tokenizer_file, folder):
    width, layers, heads = SHAPES[shape]
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.BartConfig(d_model=width, attention_dropout=0.1, activation_dropout=0.1, **sizes)
    transformers.BartForConditionalGeneration(config).save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(tokenizer_file=tokenizer_file).save_pretrained(folder)
    return folder
