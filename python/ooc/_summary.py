"""What a plan takes."""

from dataclasses import dataclass


def _size(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{count / 2**10:.1f} KiB"


@dataclass(frozen=True)
class PlanSummary:
    """For the example's shapes and the first batch size, and the sizes planned with it."""

    backend: str  # "cpu" or "cuda".
    backend_reason: str
    batch_sizes: tuple[int, ...]
    parameters: int
    in_core_bytes: int  # Device memory with no budget.
    minimum_device_bytes: int
    minimum_host_bytes: int
    device_bytes: int
    host_bytes: int
    disk_bytes: int
    disk_write_bytes: int
    predicted_step_seconds: float  # Simulated, not measured.
    processes: int = 1  # That train together. The figures above are for this one.
    rank: int = 0

    def __str__(self) -> str:
        return (
            f"Backend: {self.backend} ({self.backend_reason})\n"
            f"Model:   {self.parameters:,} parameters, in batches of {self.batch_sizes[0]}\n"
            f"Device:  {_size(self.device_bytes)} (in core {_size(self.in_core_bytes)}, "
            f"at least {_size(self.minimum_device_bytes)})\n"
            f"Host:    {_size(self.host_bytes)} (at least {_size(self.minimum_host_bytes)})\n"
            f"Disk:    {_size(self.disk_bytes)}, with {_size(self.disk_write_bytes)} written a step"
        )
