# A channel carries any protobuf message. The schemas' target supplies the protobuf runtime, with
# the settings that it needs.
pmud_module(
  USES common
  PRIVATE pmud_proto)
