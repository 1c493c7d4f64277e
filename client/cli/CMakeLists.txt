pmud_module(
  USES client/formats client/output common expr
  PRIVATE CLI11::CLI11)
