# Builds the BPF object and the static programs. setup.py runs this.
BIN ?= tracer/bin
OBJ ?= build/c
CLANG ?= clang
# CI sets WERROR=-Werror; a user's newer compiler must not fail an installation over a warning.
WARNINGS := -Wall -Wextra $(WERROR)
CFLAGS ?= -O2
LDFLAGS ?= -static
# scripts/cross-compile sets this, with CC, CLANG and MACHINE.
SYSROOT ?=

MACHINE := $(shell $(CC) -dumpmachine)
BPF_ARCH := $(if $(findstring aarch64,$(MACHINE)),arm64,x86)
COMPILE := $(CC) $(CFLAGS) $(WARNINGS) -std=gnu11 -D_GNU_SOURCE -Iprobes -Itracer/programs
# Newer builds of libelf need zstd too.
LIBS := -pthread -lbpf -ldw -lelf -lz $(filter /%,$(shell $(CC) -print-file-name=libzstd.a))

HEADERS := $(wildcard probes/*.h probes/*.def tracer/collector/*.h tracer/programs/*.h)
COLLECTOR := $(patsubst tracer/collector/%.c,$(OBJ)/%.o,$(wildcard tracer/collector/*.c))

all: $(addprefix $(BIN)/kptiprof-,collector launch workload control)

$(OBJ)/%.bpf.o: probes/%.bpf.c $(HEADERS) | $(OBJ)
	$(CLANG) -target bpf -mcpu=v2 -O2 -g -fdebug-prefix-map=$(CURDIR)=. $(WARNINGS) \
	    -D__TARGET_ARCH_$(BPF_ARCH) -idirafter $(SYSROOT)/usr/include/$(MACHINE) -c $< -o $@

$(OBJ)/probes.o: $(OBJ)/tracer.bpf.o

$(OBJ)/%.o: tracer/collector/%.c $(HEADERS) | $(OBJ)
	$(COMPILE) -Wa,-I$(OBJ) -c $< -o $@

$(BIN)/kptiprof-collector: $(COLLECTOR) | $(BIN)
	$(CC) $(CFLAGS) $(LDFLAGS) -s $^ $(LIBS) -o $@

$(BIN)/kptiprof-%: tracer/programs/%.c $(HEADERS) | $(BIN)
	$(COMPILE) $(LDFLAGS) $< -o $@

$(OBJ) $(BIN):
	mkdir -p $@

clean:
	rm -rf $(OBJ) $(BIN)

.PHONY: all clean
.DELETE_ON_ERROR:
