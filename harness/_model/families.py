"""Where transformers keeps each part of the architectures that run packed."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Family:
    model_class: str
    """The transformers class that holds every pretrained head."""
    layers: str
    query: str
    key: str
    value: str
    attention_output: str
    attention_norm: str
    expand: str
    activation: str
    contract: str
    output_norm: str
    vocabulary_head: tuple[str, ...]
    pooler: str | None = None
    next_sentence_head: str | None = None
    hidden_dropout: str = "hidden_dropout_prob"
    attention_dropout: str = "attention_probs_dropout_prob"
    drops_attention_output: bool = True
    positions_follow_padding: bool = False


_BERT = Family(
    model_class="BertForPreTraining",
    layers="encoder.layer",
    query="attention.self.query",
    key="attention.self.key",
    value="attention.self.value",
    attention_output="attention.output.dense",
    attention_norm="attention.output.LayerNorm",
    expand="intermediate.dense",
    activation="intermediate.intermediate_act_fn",
    contract="output.dense",
    output_norm="output.LayerNorm",
    vocabulary_head=("cls.predictions",),
    pooler="pooler.dense",
    next_sentence_head="cls.seq_relationship",
)

_ROBERTA = replace(
    _BERT,
    model_class="RobertaForMaskedLM",
    vocabulary_head=("lm_head",),
    pooler=None,
    next_sentence_head=None,
    positions_follow_padding=True,
)

FAMILIES = {
    "bert": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": replace(_ROBERTA, model_class="XLMRobertaForMaskedLM"),
    "distilbert": Family(
        model_class="DistilBertForMaskedLM",
        layers="transformer.layer",
        query="attention.q_lin",
        key="attention.k_lin",
        value="attention.v_lin",
        attention_output="attention.out_lin",
        attention_norm="sa_layer_norm",
        expand="ffn.lin1",
        activation="ffn.activation",
        contract="ffn.lin2",
        output_norm="output_layer_norm",
        vocabulary_head=("vocab_transform", "activation", "vocab_layer_norm", "vocab_projector"),
        hidden_dropout="dropout",
        attention_dropout="attention_dropout",
        drops_attention_output=False,
    ),
}
