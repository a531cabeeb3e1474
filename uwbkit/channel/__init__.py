"""The IEEE 802.15.4a channel models CM1 to CM9, and the frames that a receiver sees."""

from uwbkit.channel.disturbances import DISTURBANCES, disturb
from uwbkit.channel.frames import FrameFormat, noise_sd, receive, render
from uwbkit.channel.models import MODEL_NAMES, ChannelModel, channel_model
from uwbkit.channel.propagation import draw_path_loss_db, with_frequency_dependence
from uwbkit.channel.radios import RADIOS, Radio
from uwbkit.channel.rays import Rays, draw_channel

__all__ = [
    "DISTURBANCES",
    "MODEL_NAMES",
    "RADIOS",
    "ChannelModel",
    "FrameFormat",
    "Radio",
    "Rays",
    "channel_model",
    "disturb",
    "draw_channel",
    "draw_path_loss_db",
    "noise_sd",
    "receive",
    "render",
    "with_frequency_dependence",
]
