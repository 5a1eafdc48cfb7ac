"""The methods written as plainly as possible: stock transformers, padded, with nothing skipped.

The fast code is held to these.
"""

import copy
import math

import torch
import transformers
from torch import nn


def stock_model(folder):
    return transformers.AutoModel.from_pretrained(folder, attn_implementation="eager").eval()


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


def tokenise(tokenizer, *texts):
    encoded = tokenizer(*([text] for text in texts), return_token_type_ids=True)
    return encoded["input_ids"][0], encoded["token_type_ids"][0]


class PlainOK(nn.Module):
    """Eq. 2 to 5 of the OK-Transformer paper, for a BERT or a RoBERTa."""

    def __init__(self, folder):
        super().__init__()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.text = stock_model(folder)
        self.reader = copy.deepcopy(self.text)
        config = self.text.config
        self.k = nn.Parameter(torch.zeros(config.hidden_size))
        self.attentions = nn.ModuleList(
            nn.MultiheadAttention(config.hidden_size, config.num_attention_heads, batch_first=True)
            for _ in self.text.encoder.layer
        )
        self.norms = nn.ModuleList(
            nn.LayerNorm(config.hidden_size, config.layer_norm_eps) for _ in self.attentions
        )

    def forward(self, examples, knowledge):
        """The final state of every token but [k]."""
        rows = [tokenise(self.tokenizer, *texts) for texts in examples]
        rows = [([ids[0], ids[0], *ids[1:]], [0, *types]) for ids, types in rows]
        inputs = pad(self.text, rows)
        words = self.text.embeddings.word_embeddings(inputs["input_ids"])
        words = torch.cat([words[:, :1], self.k.expand(len(rows), 1, -1), words[:, 2:]], dim=1)
        states = self.text.embeddings(
            inputs_embeds=words, token_type_ids=inputs.get("token_type_ids")
        )
        mask = (1.0 - inputs["attention_mask"][:, None, None]) * torch.finfo(states.dtype).min

        # Eq. 4, with the null description first.
        slots = 1 + max(map(len, knowledge))
        descriptions = [text for own in knowledge for text in ["", *own, *[""] * slots][:slots]]
        absent = torch.tensor([[slot > len(own) for slot in range(slots)] for own in knowledge])
        read = self.reader(
            **pad(self.reader, [tokenise(self.tokenizer, text) for text in descriptions]),
            output_hidden_states=True,
        ).hidden_states

        for i, layer in enumerate(self.text.encoder.layer):
            emb, k = read[i + 1][:, 0].view(len(rows), slots, -1), states[:, 1:2]
            mixed, _ = self.attentions[i](k, emb, emb, key_padding_mask=absent.to(k.device))
            cs = self.norms[i](k + mixed)  # Eq. 5
            attended, _ = layer.attention(states, mask)  # Eq. 2
            total = attended + layer.output.dense(layer.intermediate(attended))
            total = torch.cat([total[:, :1], total[:, 1:2] + cs, total[:, 2:]], dim=1)
            states = layer.output.LayerNorm(total)  # Eq. 3
        return torch.cat([states[:, :1], states[:, 2:]], dim=1)


class PlainExpBERT(nn.Module):
    """Every slot is encoded, the null ones too."""

    def __init__(self, folder, slots):
        super().__init__()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = stock_model(folder)
        self.slots = slots

    def forward(self, examples, knowledge):
        separator = [self.tokenizer.sep_token_id]
        opening = separator if self.model.config.model_type == "roberta" else []
        rows = []
        for texts, own in zip(examples, knowledge, strict=True):
            ids, types = tokenise(self.tokenizer, *texts)
            for text in [*own, *[""] * self.slots][: self.slots]:
                more = opening + self.tokenizer.encode(text, add_special_tokens=False) + separator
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
