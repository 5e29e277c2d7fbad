"""A model over sequences without padding. It has a file of its own, since `fluid` makes proa follow an old Paddle."""

from both import TORCH, F, adam, fw, main, nn, rng, tensor, update


def reviews():
    """An LSTM and a maximum over sequences without padding: a LoD in fluid, and a packed sequence in PyTorch."""

    def batch():
        lengths = rng.integers(5, 100, 16)
        return rng.integers(5000, size=(lengths.sum(), 1)), lengths.tolist(), rng.integers(2, size=(16, 1))

    return (_packed_reviews if TORCH else _lod_reviews)(batch)


def _packed_reviews(batch):
    embed, rnn, head = nn.Embedding(5000, 128), nn.LSTM(128, 128), nn.Linear(128, 2)
    optimizer = adam([*embed.parameters(), *rnn.parameters(), *head.parameters()])

    def step():
        words, lengths, labels = batch()
        packed = nn.utils.rnn.pack_sequence(tensor(words[:, 0]).split(lengths), enforce_sorted=False)
        states = rnn(packed._replace(data=embed(packed.data)))[0]
        pooled = nn.utils.rnn.pad_packed_sequence(states, padding_value=-2)[0].amax(0)
        loss = F.cross_entropy(head(pooled), tensor(labels[:, 0]))
        update(loss, optimizer)
        return loss

    return step


def _lod_reviews(batch):
    from paddle import fluid

    fw.enable_static()
    layers, place = fluid.layers, fluid.CPUPlace()
    x = layers.fc(layers.embedding(layers.data("words", [1], dtype="int64", lod_level=1), [5000, 128]), 4 * 128)
    pooled = layers.sequence_pool(layers.dynamic_lstm(x, 4 * 128, use_peepholes=False)[0], "max")
    loss = layers.mean(
        layers.softmax_with_cross_entropy(layers.fc(pooled, 2), layers.data("labels", [1], dtype="int64"))
    )
    fluid.optimizer.Adam(1e-4).minimize(loss)
    executor = fluid.Executor(place)
    executor.run(fluid.default_startup_program())

    def step():
        words, lengths, labels = batch()
        feed = {"words": fluid.create_lod_tensor(words, [lengths], place), "labels": labels}
        return executor.run(feed=feed, fetch_list=[loss])[0].item()

    return step


LOOPS = {"reviews": (reviews, 100)}

if __name__ == "__main__":
    main(LOOPS)
