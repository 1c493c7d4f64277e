pmud_module(
  USES client/output common expr
  PRIVATE CLI11::CLI11)
