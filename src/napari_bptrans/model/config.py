"""What a network is made of. Importing this does not load torch."""

from dataclasses import KW_ONLY, dataclass

from napari_bptrans.errors import SettingsError

MAX_INPUT_SIZE = 2048


@dataclass(frozen=True)
class ModelConfig:
    """The shape of a BP-Trans network and how frames reach it. The defaults are the paper's.

    Attributes
    ----------
    encoder
        A timm architecture with four scales, or a plain ViT.
    size
        Side of the square that a frame is resized to, a multiple of 32.
    gate
        Use the boundary-aware gate. Without it the network is Polyp-PVT.
    gate_width
        Channels inside the gate; 0 means the encoder's own width.
    detail
        Add an output at stride 4, for sharper outlines.
    presence
        Add a score for "this frame holds a polyp".
    crop_to_view
        Show the network only the endoscope's field of view.
    adapter_rank
        Above 0, a ViT encoder stays frozen and learns through low-rank adapters. Its
        checkpoint then leaves out the encoder, which comes from the hub.
    prompts
        The network is a refiner: beside the pixels it takes a mask, clicks and a box.
    soften
        At inference, blur the square slightly, which evens out processors' sharpening and noise.
    threshold
        The confidence that a frame needs to get a mask, at the default sensitivity.
    partner, partner_share
        The encoder of a second network with the same head, which is never trained along, and its
        share of each logit at inference. A transformer and a CNN seldom make the same mistake.
    """

    encoder: str = "pvt_v2_b2"
    size: int = 352
    _: KW_ONLY
    gate: bool = True
    gate_width: int = 0
    detail: bool = False
    presence: bool = False
    crop_to_view: bool = False
    adapter_rank: int = 0
    prompts: bool = False
    soften: bool = False
    threshold: float = 0.5
    partner: str = ""
    partner_share: float = 0.4  # Formats 1 and 2 do not state it, and mean this.

    def __post_init__(self) -> None:
        check_input_size(self.size)
        for name in ("threshold", "partner_share"):
            if not 0 < (value := getattr(self, name)) < 1:
                raise SettingsError(f"{name} is {value}; use a value between 0 and 1.")
        if not (0 <= self.gate_width <= 2048 and 0 <= self.adapter_rank <= 256):
            raise SettingsError("gate_width must be 0 to 2048, and adapter_rank 0 to 256.")

    @property
    def channels(self) -> int:
        """Colours, and the planes of `masks.prompts`."""
        return 7 if self.prompts else 3


def check_input_size(size: int) -> None:
    if size % 32 or not 64 <= size <= MAX_INPUT_SIZE:
        raise SettingsError(
            f"An input size of {size} cannot be used; "
            f"choose a multiple of 32 from 64 to {MAX_INPUT_SIZE}."
        )
