# `make` builds grayscale.so, and `make run` also runs grayscale.ini. The CUDA runtime is linked
# statically, so the plugin also loads where there is no GPU.

ABLATE ?= ablate
NVCC ?= nvcc
NVCCFLAGS ?= -O2 -arch=all-major

grayscale.so: grayscale.c kernel.cu grayscale.h
	$(NVCC) $(NVCCFLAGS) -shared -Xcompiler -fPIC -I"$$($(ABLATE) paths include)" \
	    grayscale.c kernel.cu -o $@

run: grayscale.so
	ABLATE_PLUGIN_PATH=".:$$ABLATE_PLUGIN_PATH" $(ABLATE) run grayscale.ini $(FLAGS)

clean:
	rm -f grayscale.so

.PHONY: run clean
