# Who may receive which facts. Whoever is in no group receives nothing.
# Edit this file, or use `doss grant`, `doss revoke`, `doss group` and `doss mv`.

# Each group and its members, as platform:id.
groups:
#  friends: [kordi:pedro]
#  bob: [telegram:2002, slack:U0BOB]       # one person, two ids
#  close: [friends, bob]                   # groups nest
#  acme: [any email:*@acme.example]        # every id that matches
#  public: [anyone]                        # everyone

# For each group, topics under self/ and their level: full, rough or no.
# Within a group the most specific topic wins, and across groups the highest level.
can-see:
#  friends:
#    profile: full
#    profile/address: rough
#  close:
#    "*": full                             # everything
#  bob:
#    plans/surprise-party: never           # beats every other group
#  acme:
#    work/hours: full until 2027-01-08     # through that day in UTC, then no
