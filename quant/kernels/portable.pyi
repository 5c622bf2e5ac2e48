isa: str
kernels: object
