"""What the compiled probes share."""

from collections import defaultdict

from elftools.elf.elffile import ELFFile

from tests.support import ROOT, require

OBJECT = ROOT / "build/c/tracer.bpf.o"
# Arrays have no lock. `slots` is a hash map, but the sampler only looks in it, which takes none.
WITHOUT_LOCKS = {"cpus", "generation", "losses", "scratch_stacks", "threads", "settings", "slots"}
WITHOUT_LOCKS |= {"cached_slots", "lightness"}


def maps_by_section():
    used = defaultdict(set)
    with OBJECT.open("rb") as file:
        elf = ELFFile(file)
        symbols = elf.get_section_by_name(".symtab")
        for section in elf.iter_sections("SHT_REL"):
            for relocation in section.iter_relocations():
                used[section.name].add(symbols.get_symbol(relocation["r_info_sym"]).name)
    return {name: maps - {""} for name, maps in used.items() if not name.startswith(".rel.")}


def test_the_sampler_which_may_be_an_nmi_shares_no_locked_map():
    require(OBJECT.exists(), "the probes are not built in this checkout")
    others = maps_by_section()
    sampler = others.pop(".relperf_event")
    assert {"samples_0", "thunk_samples_0", "sampled_stacks_1"} <= sampler
    assert "waiting_stacks_0" in others[".relraw_tp/sched_switch"]
    assert sampler & set().union(*others.values()) <= WITHOUT_LOCKS
