program(nesting SOURCES nesting.cc FLAGS -g -fno-stack-protector -U_FORTIFY_SOURCE)
made_program(nesting_go nesting.go ${go})
program(requests SOURCES requests.c FLAGS -g)
