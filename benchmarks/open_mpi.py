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
