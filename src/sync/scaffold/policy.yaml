# Who may receive which facts. Whoever is in no group receives nothing.

# Each group and its members, as platform:id.
groups:
#  friends: [kordi:pedro]

# For each group, topics under self/ and their level: full, rough or no.
# Within a group the most specific topic wins, and across groups the highest level.
can-see:
#  friends:
#    profile: full
#    profile/address: rough
