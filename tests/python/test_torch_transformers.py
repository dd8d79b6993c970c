"""The PyTorch export on tiny models from Transformers, and in its Trainer."""

import copy
from fnmatch import fnmatchcase

import pytest
import torch
import transformers

# The update of each weight is 1000 * fan_out + fan_in, negated outside hidden matrices.
PROBE = "update = if_matrix(1, -1) * (1000 * fan_out() + fan_in()) + 0 * g"
SIZES = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def create_model(class_name, **options):
    model_class = getattr(transformers, class_name)
    torch.manual_seed(0)
    return model_class(model_class.config_class(**SIZES, **options))


DECODER = {"intermediate_size": 24, "num_key_value_heads": 1}
UNTIED_BERT = {"intermediate_size": 24, "tie_word_embeddings": False}
VIT = {"intermediate_size": 24, "image_size": 8, "patch_size": 4}
EXPERTS = {**DECODER, "num_local_experts": 4, "num_experts_per_tok": 2}
BERT_TABLES = ["*_embeddings.weight"]
VIT_TABLES = ["*.cls_token", "*.position_embeddings"]

# The class, its options, the output weights, and patterns for the embeddings.
MODELS = [
    ("GPT2LMHeadModel", {}, [], ["*.wte.weight", "*.wpe.weight"]),
    ("GPT2Model", {}, [], ["wte.weight", "wpe.weight"]),
    ("BertModel", UNTIED_BERT, [], BERT_TABLES),
    (
        "BertForPreTraining",
        UNTIED_BERT,
        ["cls.predictions.decoder.weight", "cls.seq_relationship.weight"],
        BERT_TABLES,
    ),
    ("BertForSequenceClassification", {**UNTIED_BERT, "num_labels": 16}, ["classifier.weight"], BERT_TABLES),
    ("LlamaForCausalLM", DECODER, ["lm_head.weight"], ["*embed_tokens.weight"]),
    ("LlamaModel", DECODER, [], ["embed_tokens.weight"]),
    ("MixtralForCausalLM", EXPERTS, ["lm_head.weight"], ["*embed_tokens.weight"]),
    ("ViTForImageClassification", VIT, ["classifier.weight"], VIT_TABLES),
    ("ViTModel", VIT, [], VIT_TABLES),
]


@pytest.mark.parametrize(
    ("class_name", "options", "outputs", "tables"), MODELS, ids=[row[0] for row in MODELS]
)
def test_every_parameter_has_its_role(export, class_name, options, outputs, tables):
    model = create_model(class_name, **options)
    expected = {name: "matrix" if param.ndim > 1 else "vector" for name, param in model.named_parameters()}
    expected |= {name: "embedding" for name in expected if any(fnmatchcase(name, table) for table in tables)}
    expected |= dict.fromkeys(outputs, "output")
    assert export("muon", "torch")(model).describe_roles() == expected


def test_head_defined_before_a_pretrained_body(export):
    model = torch.nn.ModuleDict(
        {"head": torch.nn.Linear(16, 3), "body": create_model("BertModel", **UNTIED_BERT)}
    )
    roles = export("muon", "torch")(model).describe_roles()
    assert [name for name, role in roles.items() if role == "output"] == ["head.weight"]


@pytest.mark.parametrize(
    ("class_name", "options", "name", "fan_out", "fan_in"),
    [
        ("GPT2LMHeadModel", {}, "transformer.h.0.attn.c_attn.weight", 48, 16),
        ("GPT2LMHeadModel", {}, "transformer.h.1.mlp.c_proj.weight", 16, 64),
        ("LlamaForCausalLM", DECODER, "model.layers.0.self_attn.k_proj.weight", 8, 16),
        ("MixtralForCausalLM", EXPERTS, "model.layers.0.mlp.experts.gate_up_proj", 48, 16),
        ("GptOssForCausalLM", EXPERTS, "model.layers.0.mlp.experts.down_proj", 16, 24),
        ("Llama4ForCausalLM", EXPERTS, "model.layers.0.feed_forward.experts.down_proj", 16, 24),
        ("ViTModel", VIT, "embeddings.patch_embeddings.projection.weight", 16, 48),
    ],
)
def test_fan_out_and_fan_in(export, class_name, options, name, fan_out, fan_in):
    model = create_model(class_name, **options)
    param = model.get_parameter(name)
    param.data.zero_()
    param.grad = torch.ones_like(param)
    export(PROBE, "torch")(model).step()
    assert param.unique().tolist() == [-(1000 * fan_out + fan_in)]


def test_each_expert_is_orthogonalized_as_torch_muon_does(export):
    model = create_model("MixtralForCausalLM", **EXPERTS)
    tokens = torch.randint(50, (8, 16))
    model(tokens, labels=tokens).loss.backward()
    stack = model.get_parameter("model.layers.0.mlp.experts.down_proj")
    stack.grad /= stack.grad.std()
    initial = stack.detach().clone()
    experts = [expert.clone() for expert in initial]
    for expert, gradient in zip(experts, stack.grad, strict=True):
        expert.grad = gradient.clone()
    export("muon", "torch")(model).step()
    torch.optim.Muon(experts, adjust_lr_fn="match_rms_adamw").step()
    expected = torch.stack(experts)
    # PyTorch orthogonalizes in bfloat16.
    assert (stack - expected).norm() < 0.05 * (expected - initial).norm()


def run_trainer(model, optimizer_class, options, output_directory, checkpoint=None):
    tokens = torch.randint(50, (8, 6), generator=torch.Generator().manual_seed(0))
    arguments = transformers.TrainingArguments(
        output_directory,
        max_steps=4,
        save_steps=2,
        warmup_steps=1,
        weight_decay=0.3,
        per_device_train_batch_size=2,
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        model,
        arguments,
        train_dataset=[{"input_ids": row, "labels": row} for row in tokens],
        optimizer_cls_and_kwargs=(optimizer_class, {"lr": 0.01, **options}),
    )
    trainer.train(resume_from_checkpoint=checkpoint)
    return model.state_dict()


def test_trainer_with_adamw_matches_torch(export, tmp_path):
    model = create_model("LlamaForCausalLM", **DECODER)
    expected = run_trainer(copy.deepcopy(model), torch.optim.AdamW, {}, tmp_path)
    actual = run_trainer(model, export("adamw", "torch"), {}, tmp_path)
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)


def test_trainer_takes_roles_from_the_module_and_resumes(export, tmp_path):
    muon = export("muon", "torch")
    model = create_model("LlamaForCausalLM", **DECODER)
    resumed = copy.deepcopy(model)
    with pytest.raises(ValueError, match="module=model"):
        run_trainer(model, muon, {}, tmp_path)
    expected = run_trainer(model, muon, {"module": model}, tmp_path)
    actual = run_trainer(resumed, muon, {"module": resumed}, tmp_path, str(tmp_path / "checkpoint-2"))
    torch.testing.assert_close(actual, expected)
    state = torch.load(tmp_path / "checkpoint-2/optimizer.pt")["state"]
    # Two blocks of seven hidden matrices keep one state, and everything else keeps two.
    assert sum("v2" not in entry for entry in state.values()) == 14
