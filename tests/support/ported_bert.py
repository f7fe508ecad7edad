"""A Paddle port of BERT, with the layer names of Hugging Face's `BertModel`."""

import paddle
from paddle import nn

WIDTH, HEADS, INNER, EPSILON = 768, 12, 3072, 1e-12


class Embeddings(nn.Layer):
    def __init__(self):
        super().__init__()
        self.word_embeddings = nn.Embedding(30522, WIDTH)  # padding_idx would zero a trained row
        self.position_embeddings = nn.Embedding(512, WIDTH)
        self.token_type_embeddings = nn.Embedding(2, WIDTH)
        self.LayerNorm = nn.LayerNorm(WIDTH, EPSILON)

    def forward(self, input_ids, token_type_ids):
        x = self.word_embeddings(input_ids) + self.token_type_embeddings(token_type_ids)
        return self.LayerNorm(x + self.position_embeddings(paddle.arange(x.shape[1])[None]))


class SelfAttention(nn.Layer):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH) for _ in range(3))

    def forward(self, x, mask):
        q, k, v = (
            layer(x).reshape([0, 0, HEADS, -1]).transpose([0, 2, 1, 3])
            for layer in (self.query, self.key, self.value)
        )
        scores = paddle.matmul(q, k, transpose_y=True) * (WIDTH // HEADS) ** -0.5 + mask
        return (nn.functional.softmax(scores) @ v).transpose([0, 2, 1, 3]).flatten(2)


class Residual(nn.Layer):
    def __init__(self, inputs):
        super().__init__()
        self.dense, self.LayerNorm = nn.Linear(inputs, WIDTH), nn.LayerNorm(WIDTH, EPSILON)

    def forward(self, x, shortcut):
        return self.LayerNorm(self.dense(x) + shortcut)


class Attention(nn.Layer):
    def __init__(self):
        super().__init__()
        self.self, self.output = SelfAttention(), Residual(WIDTH)

    def forward(self, x, mask):
        return self.output(self.self(x, mask), x)


class Intermediate(nn.Layer):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(WIDTH, INNER)

    def forward(self, x):
        return nn.functional.gelu(self.dense(x))


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.attention, self.intermediate, self.output = (
            Attention(),
            Intermediate(),
            Residual(INNER),
        )

    def forward(self, x, mask):
        x = self.attention(x, mask)
        return self.output(self.intermediate(x), x)


class Encoder(nn.Layer):
    def __init__(self, depth):
        super().__init__()
        self.layer = nn.LayerList(Block() for _ in range(depth))

    def forward(self, x, mask):
        for block in self.layer:
            x = block(x, mask)
        return x


class Pooler(nn.Layer):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        return self.dense(x[:, 0]).tanh()


class Bert(nn.Layer):
    def __init__(self, depth=12):
        super().__init__()
        self.embeddings, self.encoder, self.pooler = Embeddings(), Encoder(depth), Pooler()

    def forward(self, input_ids, token_type_ids, attention_mask):
        x = self.embeddings(input_ids, token_type_ids)
        x = self.encoder(x, (1 - attention_mask[:, None, None].astype(x.dtype)) * -1e9)
        return x, self.pooler(x)
