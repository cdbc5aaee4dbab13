"""The environment in which Open MPI starts quickly in a guest."""

# One rank, without a launcher or a search for network hardware.
ONE_RANK = {
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self",
    "OMPI_MCA_osc": "sm",
    "HWLOC_COMPONENTS": "-gl,-opencl,-pci",
}
# Under mpirun, as root, with more ranks than CPUs.
SEVERAL_RANKS = ONE_RANK | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}
