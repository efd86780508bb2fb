# Which folders of this device each group of policy.yaml may use: read, full or no.
# This file is never synced. `doss run` enforces it.
grants:
#  friends:
#    ~/Pictures/holidays: read
