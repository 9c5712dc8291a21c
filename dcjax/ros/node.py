"""The ROS 2 node: parameters, topics and threads around a `Completer`."""

import contextlib
import copy
import functools
import importlib
import re
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.signals import SignalHandlerOptions

from dcjax.errors import InputError
from dcjax.models.folder import load
from dcjax.ros import outputs
from dcjax.ros.completer import Completer
from dcjax.ros.settings import DEFAULTS, Settings, read_settings

# The message types that each input may have.
_TYPES = {
    "image": "sensor_msgs/msg/(Compressed)?Image",
    "scan": r"sensor_msgs/msg/PointCloud2|livox\w*/msg/CustomMsg",
    "info": "sensor_msgs/msg/CameraInfo",
}
_LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_TICK = 0.2  # Seconds between looks at the topics, and at whether to stop.


def _message_class(name: str) -> Any:
    module, _, kind = name.replace("/", ".").rpartition(".")
    try:
        return getattr(importlib.import_module(module), kind)
    except (ImportError, AttributeError) as error:
        raise InputError(f"{name} is not installed; source the workspace that has it") from error


class DepthNode(Node):
    """Subscribes to `image`, its `camera_info`, `points` and tf, and publishes below its name.

    An executor runs the callbacks, which only queue messages. `work` needs a thread of its own.
    """

    def __init__(self) -> None:
        super().__init__("dcjax")
        settings = self._declare_parameters()
        image, info = map(self.resolve_topic_name, ("image", "camera_info"))
        if info == self.resolve_topic_name("camera_info", only_expand=True):
            info = image.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
        self._inputs = {"image": image, "scan": self.resolve_topic_name("points"), "info": info}
        self._subscribed: dict[str, tuple[Any, Any]] = {}
        logger = self.get_logger()
        # A logger takes one severity from each line of code, so each needs a lambda of its own.
        self._completer = Completer(
            load(settings.model),
            settings,
            self._inputs | {"node": self.get_fully_qualified_name()},
            inform=lambda text: logger.info(text),
            warn=lambda text: logger.warning(text),
        )
        # Reliable, which subscribers of either kind can take, but with no queue to lag in.
        self._outputs = {
            topic: self.create_publisher(
                _message_class(kind),
                f"~/{topic}",
                QoSProfile(depth=1),
                qos_overriding_options=QoSOverridingOptions.with_default_policies(),
            )
            for topic, kind in outputs.TOPICS.items()
        }
        self._tf_static: Any = None
        self._link: outputs.Link | None = None
        try:
            tf = _message_class(outputs.TF_TYPE)
        except InputError as error:
            if not settings.calibration:
                raise InputError(f"{error}, or set the parameter calibration") from None
            logger.warning("tf2_msgs is not installed, so tf is neither read nor published.")
        else:
            for topic, kind, qos in (("/tf", "tf", 100), ("/tf_static", "tf_static", _LATCHED)):
                self.create_subscription(
                    tf, topic, functools.partial(self._completer.add, kind), qos
                )
            latest = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            self._tf_static = self.create_publisher(tf, "/tf_static", latest)
        # On the steady clock, so that the node also speaks while simulated time stands still.
        steady = rclpy.clock.Clock(clock_type=rclpy.clock.ClockType.STEADY_TIME)
        self.create_timer(_TICK, self._look_around, clock=steady)
        logger.info(
            f"Completing {image} with {self._inputs['scan']}, by the model {settings.model}."
        )

    def _declare_parameters(self) -> Settings:
        # Dynamic types, so that 1 may stand for 1.0 and one file for a list of them.
        descriptor = functools.partial(ParameterDescriptor, read_only=True, dynamic_typing=True)
        for name, default in DEFAULTS.items():
            self.declare_parameter(name, None if default == () else default, descriptor())
        # rclpy ignores a parameter that was not declared, and so would hide a misspelt one.
        given = self._parameter_overrides.items()
        ours = {n: p.value for n, p in given if not re.match("use_sim_time|qos_over|start_type", n)}
        return read_settings(ours)

    def _subscribe(self, kind: str, topic: str, message_type: str) -> None:
        """Subscribes with the sensor-data QoS, but reliably while all publishers offer that.

        An image travels as many fragments, and with best effort one lost fragment loses it whole.
        """
        offers = {each.qos_profile.reliability for each in self.get_publishers_info_by_topic(topic)}
        qos = copy.copy(qos_profile_sensor_data)
        if offers == {ReliabilityPolicy.RELIABLE}:
            qos.reliability = ReliabilityPolicy.RELIABLE
        basis, subscription = self._subscribed.get(kind, (None, None))
        if not offers or basis == (message_type, qos.reliability):
            return
        if subscription:
            self.destroy_subscription(subscription)
        # Once declared, the parameters for overriding would hold on to the first reliability.
        is_set = any(x.startswith(f"qos_overrides.{topic}.") for x in self._parameter_overrides)
        subscription = self.create_subscription(
            _message_class(message_type),
            topic,
            functools.partial(self._completer.add, kind),
            qos,
            qos_overriding_options=QoSOverridingOptions.with_default_policies() if is_set else None,
        )
        self._subscribed[kind] = (message_type, qos.reliability), subscription

    def _look_around(self) -> None:
        """Subscribes to each input once it exists, in whichever of its types it is published."""
        topics, hints = self.get_topic_names_and_types(), {}
        for kind, topic in self._inputs.items():
            fitting = {
                name: found
                for name, types in topics
                for found in types
                if re.fullmatch(_TYPES[kind], found)
                and not name.startswith(f"{self.get_fully_qualified_name()}/")
            }
            if topic in fitting:
                self._subscribe(kind, topic, fitting[topic])
            elif fitting:
                name = {"scan": "points", "info": "camera_info"}.get(kind, kind)
                hints[kind] = f" (or choose among {', '.join(sorted(fitting))} by -r {name}:=TOPIC)"
        self._completer.report(hints)

    def work(self, stop: threading.Event) -> None:
        """Completes and publishes the newest pair, again and again, until `stop` is set."""
        while not stop.is_set():
            if not (done := self._completer.step(_TICK)):
                continue
            output, link = done
            if link and self._tf_static and link is not self._link:
                self._tf_static.publish(outputs.serialise(outputs.tf_message(output.stamp, [link])))
                self._link = link
            for topic, publisher in self._outputs.items():
                if publisher.get_subscription_count():  # A cloud takes time to make.
                    publisher.publish(output.encode(topic))


def run(arguments: Sequence[str]) -> None:
    """Runs the node with these ROS arguments until SIGINT or SIGTERM."""
    stop = threading.Event()
    # rclpy's own handlers would end the context under a frame that is being published.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    try:
        rclpy.init(args=["dcjax", *arguments], signal_handler_options=SignalHandlerOptions.NO)
    except Exception as error:  # The bindings raise several kinds, and export none.
        raise InputError(f"ROS cannot start with these arguments: {error}") from error
    with contextlib.ExitStack() as stack:
        stack.callback(rclpy.try_shutdown)
        stack.callback((node := DepthNode()).destroy_node)
        (executor := rclpy.executors.SingleThreadedExecutor()).add_node(node)
        worker = stack.enter_context(ThreadPoolExecutor(1)).submit(node.work, stop)
        stack.callback(stop.set)
        while not (stop.is_set() or worker.done()):
            executor.spin_once(_TICK)
    worker.result()
