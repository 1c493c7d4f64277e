# make [KERNEL=folder of a kernel's headers]. That kernel's own build then reads Kbuild.
KERNEL ?= /lib/modules/$(shell uname -r)/build

modules clean:
	$(MAKE) -C $(KERNEL) M=$(CURDIR) $@

.PHONY: modules clean
