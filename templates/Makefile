# `make` builds starter.so. `make run` also runs starter.ini, with FLAGS such as FLAGS="--seeds 20".

ABLATE ?= @ABLATE@
CFLAGS ?= -O2 -g -Wall -Wextra -Wno-missing-field-initializers

starter.so: starter.c
	$(CC) $(CFLAGS) -shared -fPIC -I"$$($(ABLATE) paths include)" $< -o $@ -lm $(LDLIBS)

run: starter.so
	ABLATE_PLUGIN_PATH=".:$$ABLATE_PLUGIN_PATH" $(ABLATE) run starter.ini $(FLAGS)

clean:
	rm -f starter.so

.PHONY: run clean
