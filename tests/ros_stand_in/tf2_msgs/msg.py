"""Stands in for tf2_msgs, of which there is no wheel: each message carries a single transform."""

from geometry_msgs.msg import TransformStamped

TFMessage = TransformStamped
TFMessage.transforms = property(lambda message: [message])
