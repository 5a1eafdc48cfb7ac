"""The methods written as plainly as possible: stock transformers, padded, with nothing skipped.

The fast code is held to these.
"""

import copy
import math

import torch
import transformers
from torch import nn


def stock_model(folder, attention="eager"):
    return transformers.AutoModel.from_pretrained(folder, attn_implementation=attention).eval()


def pad(model, rows):
    """Stock inputs for rows, each of which is a list of ids and a list of types."""
    width = max(len(ids) for ids, _ in rows)

    def padded(values, filler):
        return torch.tensor([[*row, *[filler] * (width - len(row))] for row in values])

    inputs = {
        "input_ids": padded([ids for ids, _ in rows], model.config.pad_token_id),
        "attention_mask": padded([[1] * len(ids) for ids, _ in rows], 0),
    }
    if model.config.model_type == "bert":
        inputs["token_type_ids"] = padded([types for _, types in rows], 0)
    return {name: tensor.to(model.device) for name, tensor in inputs.items()}


def tokenise(tokenizer, *texts, max_length=128):
    encoded = tokenizer(
        *([text] for text in texts),
        return_token_type_ids=True,
        truncation=True,
        max_length=max_length,
    )
    return encoded["input_ids"][0], encoded["token_type_ids"][0]


class PlainOK(nn.Module):
    """Eq. 2 to 5 of the OK-Transformer paper, for a BERT or a RoBERTa."""

    def __init__(
        self,
        folder,
        site="token",
        wiring="paper",
        *,
        attention="eager",
        max_length=128,
        description_length=24,
    ):
        super().__init__()
        self.site, self.wiring = site, wiring
        self.max_length, self.description_length = max_length, description_length
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.text = stock_model(folder, attention)
        self.reader = copy.deepcopy(self.text)
        config, layers = self.text.config, self.text.encoder.layer
        d, heads, eps = config.hidden_size, config.num_attention_heads, config.layer_norm_eps
        self.k = nn.Parameter(torch.zeros(d))
        self.attentions = nn.ModuleList(
            nn.MultiheadAttention(d, heads, batch_first=True) for _ in layers
        )
        self.norms = nn.ModuleList(nn.LayerNorm(d, eps) for _ in layers)
        if wiring == "released":
            self.mlps = nn.ModuleList(
                nn.Sequential(nn.Linear(d, 4 * d), nn.GELU(), nn.Linear(4 * d, d)) for _ in layers
            )
            self.output_norms = copy.deepcopy(self.norms)

    def forward(self, examples, knowledge, phrases=None):
        """The final state of every token but [k].

        `phrases` gives, per example and description, the positions that it matched.
        """
        length = self.max_length - (self.site == "token")
        rows = [tokenise(self.tokenizer, *texts, max_length=length) for texts in examples]
        if self.site == "token":
            rows = [([ids[0], ids[0], *ids[1:]], [0, *types]) for ids, types in rows]
        inputs = pad(self.text, rows)
        words = self.text.embeddings.word_embeddings(inputs["input_ids"])
        if self.site == "token":
            words = torch.cat([words[:, :1], self.k.expand(len(rows), 1, -1), words[:, 2:]], dim=1)
        states = self.text.embeddings(
            inputs_embeds=words, token_type_ids=inputs.get("token_type_ids")
        )
        mask = (1.0 - inputs["attention_mask"][:, None, None]) * torch.finfo(states.dtype).min

        # Eq. 4, with the null description first.
        slots = 1 + max(map(len, knowledge))
        descriptions = [text for own in knowledge for text in ["", *own, *[""] * slots][:slots]]
        length = self.description_length + 2
        described = [tokenise(self.tokenizer, text, max_length=length) for text in descriptions]
        read = self.reader(**pad(self.reader, described), output_hidden_states=True).hidden_states

        # Which token may see which description, and so which tokens take knowledge in.
        sees = torch.zeros(*states.shape[:2], slots, dtype=torch.bool)
        position = {"token": 1, "cls": 0}.get(self.site)
        for row, own in enumerate(knowledge):
            for slot in range(len(own)):
                sees[row, phrases[row][slot] if position is None else position, slot + 1] = True
        takes = sees.any(-1, keepdim=True)
        if position is not None:
            takes[:, position] = True
        sees[..., 0] = True
        sees, takes = sees.to(states.device), takes.to(states.device)
        hidden = ~sees.repeat_interleave(self.text.config.num_attention_heads, dim=0)

        for i, layer in enumerate(self.text.encoder.layer):
            emb = read[i + 1][:, 0].view(len(rows), slots, -1)
            mixed, _ = self.attentions[i](states, emb, emb, attn_mask=hidden)
            cs = self.norms[i](states + mixed)  # Eq. 5
            if self.wiring == "released":
                states, cs = (
                    torch.where(takes, self.output_norms[i](cs + self.mlps[i](cs)), states),
                    0,
                )
            attended, _ = layer.attention(states, mask)  # Eq. 2
            mlp = layer.output.dropout(layer.output.dense(layer.intermediate(attended)))
            states = layer.output.LayerNorm(attended + mlp + takes * cs)  # Eq. 3
        return torch.cat([states[:, :1], states[:, 2:]], dim=1) if self.site == "token" else states


class PlainExpBERT(nn.Module):
    """Every slot is encoded, the null ones too."""

    def __init__(self, folder, slots, *, attention="eager", max_length=128, description_length=24):
        super().__init__()
        self.max_length, self.description_length = max_length, description_length
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = stock_model(folder, attention)
        self.slots = slots

    def forward(self, examples, knowledge):
        separator = [self.tokenizer.sep_token_id]
        opening = separator if self.model.config.model_type == "roberta" else []
        rows = []
        for texts, own in zip(examples, knowledge, strict=True):
            ids, types = tokenise(self.tokenizer, *texts, max_length=self.max_length)
            for text in [*own, *[""] * self.slots][: self.slots]:
                words = self.tokenizer.encode(text, add_special_tokens=False)
                more = opening + words[: self.description_length] + separator
                rows.append((ids + more, types + [1] * len(more)))
        firsts = self.model(**pad(self.model, rows)).last_hidden_state[:, 0]
        return firsts.reshape(len(examples), -1)


def fine_tune(model, tokenizer, batches, *, learning_rate, max_length=128):
    """An ordinary transformers loop. Returns each step's loss."""
    decayed = {True: [], False: []}
    for name, parameter in model.named_parameters():
        decayed["bias" not in name and "LayerNorm" not in name].append(parameter)
    optimizer = torch.optim.AdamW(
        [{"params": group, "weight_decay": 0.01 * decays} for decays, group in decayed.items()],
        lr=learning_rate,
    )
    warmup = math.ceil(0.1 * len(batches))
    scheduler = transformers.get_linear_schedule_with_warmup(optimizer, warmup, len(batches))
    model.train()
    losses = []
    for batch in batches:
        labels = torch.tensor([example.label for example in batch], device=model.device)
        loss = model(**collate(tokenizer, batch, max_length).to(model.device), labels=labels).loss
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def collate(tokenizer, examples, max_length=128):
    texts = [example.text for example in examples], [example.pair for example in examples]
    return tokenizer(
        *texts, padding=True, truncation=True, max_length=max_length, return_tensors="pt"
    )


def cloze_scores(model, tokenizer, example):
    """Each candidate's mean log-probability under its masks."""
    before, after = example.text[: example.blank[0]], example.text[example.blank[1] :]
    scores = []
    for choice in example.choices:
        ids = tokenizer(before + choice + after, return_tensors="pt")["input_ids"]
        start = len(tokenizer.encode(before.rstrip())) - 1
        masks = list(range(start, len(tokenizer.encode(before + choice)) - 1))
        masked = ids.clone()
        masked[0, masks] = tokenizer.mask_token_id
        scores.append(model(masked).logits[0].log_softmax(-1)[masks, ids[0, masks]].mean())
    return torch.stack(scores)
