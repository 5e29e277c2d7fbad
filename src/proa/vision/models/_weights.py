"""Pretrained weights, of which there are none."""


def refuse_pretrained(name: str, pretrained: object) -> None:
    if pretrained:
        raise NotImplementedError(
            f"{name}: pretrained={pretrained!r} is not supported. Build the model without it, and pass Paddle's "
            "weights to set_state_dict; the keys and shapes are the same."
        )
