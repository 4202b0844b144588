"""The methods that EV-BIDIFAC is compared with, one file each."""
